if(NOT SUMBOX_BOX)
  return()
endif()

sumbox_test(explain SOURCES clock_test.cpp diagnosis_test.cpp serving_test.cpp USES sumbox_explain)
target_compile_options(test_explain PRIVATE -O0)
