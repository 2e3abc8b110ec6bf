sumbox_layer(ctl client.cpp table.cpp views.cpp)
target_link_libraries(sumbox_ctl PUBLIC sumbox_admin PRIVATE sumbox_net nlohmann_json::nlohmann_json)

add_executable(sumboxctl main.cpp)
target_link_libraries(sumboxctl PRIVATE sumbox_ctl CLI11::CLI11)
install(TARGETS sumboxctl)
