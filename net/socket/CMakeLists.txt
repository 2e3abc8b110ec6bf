sumbox_layer(net_socket kernel_nic.cpp socket_port.cpp udp_queue.cpp udp_receiver.cpp
             udp_sender.cpp)
target_link_libraries(sumbox_net_socket PUBLIC sumbox_net)
