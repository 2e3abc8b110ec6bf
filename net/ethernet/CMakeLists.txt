sumbox_layer(ethernet build.cpp memberships.cpp neighbours.cpp parse.cpp station.cpp)
target_link_libraries(sumbox_ethernet PUBLIC sumbox_net)
