sumbox_layer(admin admin.cpp)
target_link_libraries(sumbox_admin PUBLIC sumbox_config sumbox_json sumbox_why)
# No packet waits for this code, and it compiles in half the time.
target_compile_options(sumbox_admin PRIVATE -O1)
