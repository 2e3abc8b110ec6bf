sumbox_layer(rank_paths path.cpp path_balancer.cpp prober.cpp rail.cpp rails.cpp)
target_link_libraries(sumbox_rank_paths PUBLIC sumbox_rank_io)
