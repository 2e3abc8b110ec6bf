sumbox_layer(client client.cpp drain.cpp line_socket.cpp relay.cpp)
target_link_libraries(sumbox_client PUBLIC sumbox_admin PRIVATE sumbox_net Threads::Threads)
# It needs no speed, and the JSON library takes long to optimise.
target_compile_options(sumbox_client PRIVATE -O0)
