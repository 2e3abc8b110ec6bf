if(NOT SUMBOX_BOX)
  return()
endif()

sumbox_test(policy SOURCES policy_test.cpp USES sumbox_config)
