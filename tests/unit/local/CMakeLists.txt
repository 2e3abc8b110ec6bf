sumbox_test(local SOURCES blocks_test.cpp local_reducer_test.cpp mailbox_test.cpp
            USES sumbox_worker)
