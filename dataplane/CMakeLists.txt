find_package(Threads REQUIRED)

# The lanes alone are what the simulator runs.
sumbox_layer(lanes batcher.cpp dataplane.cpp fan_out.cpp lane.cpp note_carrier.cpp)
target_link_libraries(sumbox_lanes PUBLIC sumbox_protocol sumbox_gpu_reduce)

sumbox_layer(dataplane core.cpp cores.cpp doorbell.cpp lane_runner.cpp schedule.cpp scheduler.cpp)
target_link_libraries(sumbox_dataplane PUBLIC sumbox_lanes sumbox_ports Threads::Threads)
