sumbox_layer(numeric types.cpp)
