if(NOT SUMBOX_DPDK)
  message(STATUS "SUMBOX_DPDK is off: the DPDK ports are left out, and `socket` is the only driver")
  sumbox_layer(net_dpdk)  # drivers/ still reads backend.hpp, and calls none of it
  return()
endif()

pkg_check_modules(DPDK IMPORTED_TARGET GLOBAL libdpdk>=21.11)
if(NOT DPDK_FOUND)
  message(FATAL_ERROR "DPDK 21.11 or later is missing: run scripts/install-deps, "
                      "or build with -DSUMBOX_DPDK=OFF for socket ports alone")
endif()
find_library(DPDK_VDEV_BUS rte_bus_vdev HINTS ${DPDK_LIBDIR} REQUIRED)  # pkg-config lists no bus

# DPDK's flags (its -march among them) and headers stay inside: only backend.hpp is for others.
sumbox_layer(net_dpdk backend.cpp device.cpp device_plan.cpp eal.cpp ethdev_port.cpp
             ethdev_queue.cpp flow_rules.cpp kernel_socket.cpp kernel_tap.cpp mbuf_pool.cpp
             memif_relay.cpp mempool.cpp offloads.cpp reset_watch.cpp shared_nic.cpp worker_nic.cpp)
target_link_libraries(sumbox_net_dpdk PUBLIC sumbox_net
                      PRIVATE sumbox_ethernet sumbox_net_socket sumbox_xdp PkgConfig::DPDK
                      ${DPDK_VDEV_BUS} Threads::Threads)
