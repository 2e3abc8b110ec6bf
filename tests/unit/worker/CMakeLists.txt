sumbox_test(worker SOURCES dpdk_nics_test.cpp request_test.cpp settings_test.cpp USES sumbox_worker)
