sumbox_test(protocol SOURCES gap_tracker_test.cpp messages_test.cpp wire_test.cpp
            USES sumbox_protocol)
