find_package(Threads REQUIRED)
include(CMakePackageConfigHelpers)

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
target_include_directories(sumbox_worker PUBLIC include)
target_link_libraries(sumbox_worker PUBLIC sumbox_protocol sumbox_net Threads::Threads
                      ${CMAKE_DL_LIBS} PRIVATE ${SODIUM_LIBRARY})

add_library(sumbox SHARED api.cpp)
target_link_libraries(sumbox PRIVATE sumbox_worker)
target_include_directories(sumbox PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)
# The progress thread outlives every group, so the library must never be unloaded.
target_link_options(sumbox PRIVATE
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map LINKER:-z,nodelete)
set_target_properties(sumbox PROPERTIES
  VERSION ${PROJECT_VERSION} SOVERSION 0 PUBLIC_HEADER include/sumbox.h)

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/sumbox)
install(TARGETS sumbox EXPORT sumbox INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(EXPORT sumbox NAMESPACE sumbox:: FILE sumbox-config.cmake DESTINATION ${package_dir})
write_basic_package_version_file(sumbox-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/sumbox-config-version.cmake DESTINATION ${package_dir})

file(RELATIVE_PATH pc_to_prefix /${CMAKE_INSTALL_LIBDIR}/pkgconfig /)
configure_file(sumbox.pc.in sumbox.pc @ONLY)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/sumbox.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

add_subdirectory(check)
add_subdirectory(mpi)
add_subdirectory(why)
if(SUMBOX_DPDK)
  add_subdirectory(dpdk)
endif()
