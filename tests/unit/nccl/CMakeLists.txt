sumbox_test(nccl SOURCES sockets_test.cpp tuner_test.cpp USES sumbox_nccl)
