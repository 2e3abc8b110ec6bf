# Like sumbox-why, it carries its own copy of the worker's code.
add_executable(sumbox-check main.cpp)
target_link_libraries(sumbox-check PRIVATE sumbox_worker_check)
# Where it finds the module of SUMBOX_DPDK until it is installed.
set_target_properties(sumbox-check PROPERTIES BUILD_RPATH $<TARGET_FILE_DIR:sumbox>)
install(TARGETS sumbox-check)
