# A layer of its own, so that what only reads a topology cannot reach the drivers.
sumbox_layer(port_settings)
target_link_libraries(sumbox_port_settings INTERFACE sumbox_base)
