# What control tells the lanes, and what they report.
sumbox_layer(plan)
target_link_libraries(sumbox_plan INTERFACE sumbox_protocol sumbox_report)

add_subdirectory(lane)
add_subdirectory(runtime)
