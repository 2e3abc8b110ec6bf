if(NOT SUMBOX_BOX)
  return()
endif()

sumbox_test(control SOURCES admission_test.cpp controller_test.cpp port_balance_test.cpp
            USES sumbox_groups)
