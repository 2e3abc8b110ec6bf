if(NOT SUMBOX_BOX)
  return()
endif()

add_library(simulator STATIC network.cpp scenario.cpp simulated_box.cpp simulated_rank.cpp
            simulation.cpp workload.cpp)
target_include_directories(simulator PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(simulator PUBLIC sumbox_control sumbox_lanes test_oracle)

add_executable(simulate main.cpp)
target_link_libraries(simulate PRIVATE simulator)
if(SUMBOX_SANITIZE)
  add_test(NAME seeds COMMAND simulate 1 200)
else()
  add_test(NAME seeds COMMAND simulate 1 2000)
endif()

sumbox_test(scenarios SOURCES scenarios_test.cpp USES simulator)
