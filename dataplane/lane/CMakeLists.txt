# The lanes have no I/O, so the simulator runs them as they are.
sumbox_layer(lanes aggregator.cpp batcher.cpp congestion.cpp dataplane.cpp fan_out.cpp lane.cpp
             note_carrier.cpp path_ledger.cpp path_table.cpp slot_table.cpp)
target_link_libraries(sumbox_lanes PUBLIC sumbox_plan sumbox_engine)
