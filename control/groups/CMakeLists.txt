# The controller has no I/O, so the simulator runs it as it is.
sumbox_layer(groups
  admission.cpp connection_table.cpp controller.cpp controller_health.cpp controller_jobs.cpp
  controller_rails.cpp controller_windows.cpp group_record.cpp lending.cpp port_balance.cpp
  rail_map.cpp roster.cpp silent_ranks.cpp)
target_link_libraries(sumbox_groups PUBLIC sumbox_rates)
# GCC 12 warns of a moved variant's other alternatives.
target_compile_options(sumbox_groups PRIVATE $<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized>)
