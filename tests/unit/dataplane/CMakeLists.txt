if(NOT SUMBOX_BOX)
  return()
endif()

sumbox_test(dataplane SOURCES cores_test.cpp idle_wait_test.cpp lane_test.cpp pacer_test.cpp
            schedule_test.cpp USES sumbox_dataplane sumbox_cpu_engine)
