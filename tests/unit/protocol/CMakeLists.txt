sumbox_test(protocol SOURCES chunker_test.cpp gap_tracker_test.cpp messages_test.cpp wire_test.cpp
            USES sumbox_rank_core)
