sumbox_layer(sizing advice.cpp sizing.cpp)
target_link_libraries(sumbox_sizing PUBLIC sumbox_report PRIVATE sumbox_groups)
