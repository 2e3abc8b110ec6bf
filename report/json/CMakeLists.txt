find_package(nlohmann_json REQUIRED)

sumbox_layer(json pool.cpp)
target_link_libraries(sumbox_json PUBLIC sumbox_report nlohmann_json::nlohmann_json)
# It needs no speed, and the JSON library takes long to optimise.
target_compile_options(sumbox_json PRIVATE -O0)
