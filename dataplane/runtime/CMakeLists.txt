sumbox_layer(dataplane core.cpp cores.cpp lane_runner.cpp schedule.cpp)
target_link_libraries(sumbox_dataplane PUBLIC sumbox_lanes sumbox_ports Threads::Threads)
