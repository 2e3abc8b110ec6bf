sumbox_layer(numeric fold.cpp pass_avx2.cpp pass_sse2.cpp types.cpp)

# The passes are vectors already: -O3 would only copy each loop for every input count.
set_source_files_properties(pass_sse2.cpp PROPERTIES COMPILE_OPTIONS "-O2")
set_source_files_properties(pass_avx2.cpp PROPERTIES COMPILE_OPTIONS "-O2;-mavx2;-mf16c")
