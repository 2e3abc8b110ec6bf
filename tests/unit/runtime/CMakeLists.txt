sumbox_test(runtime SOURCES log_test.cpp progress_thread_test.cpp thread_pool_test.cpp
            USES sumbox_worker)
