if(NOT SUMBOX_BOX)
  return()
endif()

sumbox_test(admin SOURCES admin_test.cpp pool_test.cpp sumboxctl_test.cpp
            USES sumbox_ctl Threads::Threads)
target_compile_definitions(test_admin PRIVATE SUMBOXCTL="$<TARGET_FILE:sumboxctl>")
add_dependencies(test_admin sumboxctl)
