sumbox_layer(report growth.cpp top.cpp)
target_link_libraries(sumbox_report PUBLIC sumbox_base)

add_subdirectory(json)
add_subdirectory(metrics)
add_subdirectory(sizing)
add_subdirectory(why)
