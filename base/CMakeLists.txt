find_package(fmt REQUIRED)

# fmt is compiled in, so that libsumbox needs nothing but the C and C++ runtimes.
sumbox_layer(base address.cpp invariant.cpp text.cpp units.cpp)
target_link_libraries(sumbox_base PUBLIC fmt::fmt-header-only)
