sumbox_test(local SOURCES blocks_test.cpp mailbox_test.cpp pipeline_test.cpp USES sumbox_worker)
