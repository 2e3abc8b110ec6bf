sumbox_layer(rates allocate.cpp fair_shares.cpp meter.cpp offers.cpp rate_allocator.cpp)
target_link_libraries(sumbox_rates PUBLIC sumbox_config sumbox_plan sumbox_report)
