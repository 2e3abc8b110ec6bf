sumbox_layer(net heap_pool.cpp interface.cpp route.cpp socket.cpp udp_queue.cpp udp_receiver.cpp
             udp_sender.cpp)
target_link_libraries(sumbox_net PUBLIC sumbox_base)

if(NOT SUMBOX_BOX)
  return()
endif()

sumbox_layer(ports ports.cpp socket_port.cpp)
target_link_libraries(sumbox_ports PUBLIC sumbox_net)
