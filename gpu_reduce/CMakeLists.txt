sumbox_layer(gpu_reduce cpu_engine.cpp engines.cpp no_cuda.cpp)
target_link_libraries(sumbox_gpu_reduce PUBLIC sumbox_numeric PRIVATE sumbox_base)
