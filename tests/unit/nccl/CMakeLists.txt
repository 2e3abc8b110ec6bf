sumbox_test(nccl SOURCES collnet_test.cpp sockets_test.cpp tuner_test.cpp USES sumbox_nccl)
