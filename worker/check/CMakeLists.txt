sumbox_layer(worker_check ask_why.cpp path_check.cpp)
target_link_libraries(sumbox_worker_check PUBLIC sumbox_worker)
