find_package(nlohmann_json REQUIRED)

sumbox_layer(admin admin.cpp rates.cpp replies.cpp)
target_link_libraries(sumbox_admin PUBLIC sumbox_config sumbox_why nlohmann_json::nlohmann_json)
# No packet waits for this code, and it compiles in half the time.
target_compile_options(sumbox_admin PRIVATE -O1)
