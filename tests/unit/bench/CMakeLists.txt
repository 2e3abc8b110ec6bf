sumbox_test(bench SOURCES run_test.cpp values_test.cpp
            USES sumbox_bench sumbox_numeric Threads::Threads)
