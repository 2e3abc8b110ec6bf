find_package(nlohmann_json REQUIRED)

sumbox_layer(admin admin.cpp rates.cpp)
target_link_libraries(sumbox_admin PUBLIC sumbox_config sumbox_report nlohmann_json::nlohmann_json)
