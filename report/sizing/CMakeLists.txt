sumbox_layer(sizing sizing.cpp)
target_link_libraries(sumbox_sizing PUBLIC sumbox_report PRIVATE sumbox_groups)
