sumbox_layer(ethernet arp_cache.cpp build.cpp igmp_groups.cpp parse.cpp host_stack.cpp)
target_link_libraries(sumbox_ethernet PUBLIC sumbox_net)
