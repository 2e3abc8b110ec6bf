sumbox_layer(ctl client.cpp command.cpp commands.cpp table.cpp views.cpp)
target_link_libraries(sumbox_ctl PUBLIC sumbox_admin PRIVATE sumbox_net)

add_executable(sumboxctl main.cpp)
target_link_libraries(sumboxctl PRIVATE sumbox_ctl CLI11::CLI11)
install(TARGETS sumboxctl)
# Reading a command line needs no speed, and CLI11 takes long to optimise.
target_compile_options(sumboxctl PRIVATE -O0)
