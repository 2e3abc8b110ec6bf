if(NOT SUMBOX_BOX)
  return()
endif()

sumbox_test(rates SOURCES allocate_test.cpp fair_shares_test.cpp USES sumbox_rates)
