sumbox_layer(net heap_pool.cpp interface.cpp kernel_nic.cpp lazy_memory.cpp lazy_pool.cpp region.cpp
             route.cpp shortage.cpp socket.cpp udp_queue.cpp udp_receiver.cpp udp_sender.cpp)
target_link_libraries(sumbox_net PUBLIC sumbox_base)

if(NOT SUMBOX_BOX AND NOT SUMBOX_DPDK)
  return()
endif()

sumbox_layer(ethernet ethernet/build.cpp ethernet/memberships.cpp ethernet/neighbours.cpp
             ethernet/parse.cpp ethernet/station.cpp)
target_link_libraries(sumbox_ethernet PUBLIC sumbox_base)

sumbox_layer(hardware hugepages.cpp numa.cpp sysfs.cpp)
target_link_libraries(sumbox_hardware PUBLIC sumbox_net)

sumbox_layer(ports ports.cpp socket_port.cpp)
target_link_libraries(sumbox_ports PUBLIC sumbox_hardware)
target_compile_definitions(sumbox_ports PRIVATE SUMBOX_HAS_DPDK=$<BOOL:${SUMBOX_DPDK}>)

if(SUMBOX_DPDK)
  find_package(PkgConfig REQUIRED)
  add_subdirectory(xdp)
  add_subdirectory(dpdk)
  target_link_libraries(sumbox_ports PRIVATE sumbox_net_dpdk)
else()
  message(STATUS "SUMBOX_DPDK is off: the DPDK ports are left out, and `socket` is the only driver")
endif()
