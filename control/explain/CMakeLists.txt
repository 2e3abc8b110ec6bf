find_package(nlohmann_json REQUIRED)

sumbox_layer(explain diagnosis.cpp evidence.cpp exposition.cpp growth.cpp metrics.cpp replies.cpp
             scrapes.cpp sizing.cpp stream.cpp watches.cpp)
target_link_libraries(sumbox_explain PUBLIC sumbox_admin sumbox_control)
# No packet waits for this code, and it compiles in half the time.
target_compile_options(sumbox_explain PRIVATE -O1)
