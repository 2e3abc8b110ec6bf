if(NOT SUMBOX_BOX)
  return()
endif()

sumbox_test(report SOURCES clock_test.cpp diagnosis_test.cpp line_server_test.cpp serving_test.cpp
            USES sumbox_server)
target_compile_options(test_report PRIVATE -O0)
