add_subdirectory(config)
add_subdirectory(admin)
add_subdirectory(explain)
add_subdirectory(policy)
add_subdirectory(sharing)

# The controller has no I/O, so the simulator runs it as it is.
sumbox_layer(control
  absentees.cpp admission.cpp controller.cpp controller_health.cpp controller_jobs.cpp
  controller_rails.cpp controller_windows.cpp gate.cpp group_record.cpp lending.cpp port_balance.cpp
  rail_map.cpp roster.cpp)
target_link_libraries(sumbox_control PUBLIC sumbox_sharing)
# GCC 12 warns of a moved variant's other alternatives.
target_compile_options(sumbox_control PRIVATE $<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized>)

find_path(ASIO_INCLUDE asio.hpp REQUIRED)
sumbox_layer(line_server line_server.cpp)
target_include_directories(sumbox_line_server SYSTEM PUBLIC ${ASIO_INCLUDE})
target_link_libraries(sumbox_line_server PUBLIC sumbox_sharing)
# Asio 1.22 picks its allocator by what was included before it, so two files could disagree.
target_compile_definitions(sumbox_line_server PUBLIC ASIO_DISABLE_STD_ALIGNED_ALLOC)
