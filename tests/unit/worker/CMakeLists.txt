sumbox_test(worker SOURCES request_test.cpp settings_test.cpp USES sumbox_worker)
