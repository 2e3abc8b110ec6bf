add_executable(benchmark_generator cable.cpp control_links.cpp group.cpp join.cpp load.cpp main.cpp
               memif_client.cpp ramp.cpp)
target_link_libraries(benchmark_generator PRIVATE sumbox_ethernet sumbox_lanes sumbox_net_socket)
# As one unit, the path of a packet is inlined.
set_target_properties(benchmark_generator PROPERTIES UNITY_BUILD ON)
