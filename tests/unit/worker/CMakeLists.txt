sumbox_test(worker SOURCES cutter_test.cpp dpdk_nics_test.cpp request_test.cpp
            send_window_test.cpp settings_test.cpp USES sumbox_worker)
