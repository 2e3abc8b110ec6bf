sumbox_layer(sharing allocate.cpp fair_shares.cpp meter.cpp offers.cpp sharing.cpp)
target_link_libraries(sumbox_sharing PUBLIC sumbox_config sumbox_plan sumbox_report)
# GCC 12 warns of a moved variant's other alternatives.
target_compile_options(sumbox_sharing PRIVATE $<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized>)
