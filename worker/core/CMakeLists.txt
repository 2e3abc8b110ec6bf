# No I/O, clock or thread, so the simulator runs it as it is.
sumbox_layer(rank_core
  chunker.cpp contact.cpp dealer.cpp journal.cpp membership.cpp membership_status.cpp outage.cpp
  path.cpp prober.cpp rail.cpp rails.cpp send_window.cpp session.cpp session_messages.cpp
  splitter.cpp stream.cpp)
target_link_libraries(sumbox_rank_core PUBLIC sumbox_protocol)
