# It carries its own copy of the worker's code, so the Python package can ship it as it is.
add_executable(sumbox-why main.cpp)
target_link_libraries(sumbox-why PRIVATE sumbox_worker_check)
install(TARGETS sumbox-why)
