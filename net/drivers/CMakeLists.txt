sumbox_layer(ports ports.cpp)
target_link_libraries(sumbox_ports PUBLIC sumbox_net_socket PRIVATE sumbox_net_dpdk)
target_compile_definitions(sumbox_ports PRIVATE SUMBOX_HAS_DPDK=$<BOOL:${SUMBOX_DPDK}>)
