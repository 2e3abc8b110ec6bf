sumbox_layer(why bottleneck.cpp capacity_rules.cpp diagnosis.cpp evidence.cpp path_rules.cpp
             sampler.cpp stream_evidence.cpp)
target_link_libraries(sumbox_why PUBLIC sumbox_report PRIVATE sumbox_protocol)
# No packet waits for this code, and it compiles in half the time.
target_compile_options(sumbox_why PRIVATE -O1)
