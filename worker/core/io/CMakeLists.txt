sumbox_layer(rank_io)
target_link_libraries(sumbox_rank_io INTERFACE sumbox_protocol)
# GCC 12 warns of a moved variant's other alternatives.
target_compile_options(sumbox_rank_io INTERFACE $<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized>)
