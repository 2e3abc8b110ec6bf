if(NOT SUMBOX_BOX)
  return()
endif()

sumbox_test(control SOURCES controller_test.cpp port_balance_test.cpp sharing_test.cpp USES sumbox_control)
