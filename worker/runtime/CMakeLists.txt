find_package(Threads REQUIRED)

sumbox_layer(worker
  alarm.cpp background_thread.cpp box_address.cpp collectives.cpp control_link.cpp dpdk_nics.cpp
  dispatcher.cpp error.cpp fork_guard.cpp group.cpp host_site.cpp log.cpp nics.cpp poller.cpp
  progress_thread.cpp request.cpp solo_group.cpp
  settings.cpp transport.cpp
  variables.cpp
  launch/identity.cpp launch/launchers.cpp launch/master_host.cpp launch/process.cpp
  launch/torchrun_store.cpp
  local/blocks.cpp local/join.cpp local/local_group.cpp local/mailbox.cpp local/pipeline.cpp
  local/schedule.cpp local/shared_ring.cpp)
target_include_directories(sumbox_worker PUBLIC ../include)
target_link_libraries(sumbox_worker PUBLIC sumbox_rank_core sumbox_net_socket Threads::Threads
                      ${CMAKE_DL_LIBS} PRIVATE ${SODIUM_LIBRARY})

if(SUMBOX_DPDK)
  add_subdirectory(dpdk)
endif()
