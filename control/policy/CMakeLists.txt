sumbox_layer(policy policy_book.cpp policy_file.cpp)
target_link_libraries(sumbox_policy PUBLIC sumbox_config sumbox_report)
