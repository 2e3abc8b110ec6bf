add_library(benchmark_packets STATIC packets.cpp plain_read.cpp)
target_include_directories(benchmark_packets PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(benchmark_packets PUBLIC sumbox_base test_oracle)

add_executable(benchmark_fold fold_benchmark.cpp)
target_link_libraries(benchmark_fold PRIVATE benchmark_packets)

add_executable(benchmark_watch watch_benchmark.cpp)
target_include_directories(benchmark_watch PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(benchmark_watch PRIVATE sumbox_net sumbox_rank_stream)

add_executable(benchmark_sketch sketch.cpp)
target_link_libraries(benchmark_sketch PRIVATE sumbox_host sumbox_protocol)

if(NOT SUMBOX_BOX)
  return()
endif()
add_executable(benchmark_allocate allocate_benchmark.cpp)
target_link_libraries(benchmark_allocate PRIVATE sumbox_rates)

add_subdirectory(generator)

add_executable(benchmark_engines engines/main.cpp engines/sweep.cpp)
target_link_libraries(benchmark_engines PRIVATE benchmark_packets sumbox_split_engine)

get_target_property(has_cuda sumbox_cuda_engine HAS_CUDA)
if(NOT has_cuda)
  return()
endif()
find_package(CUDAToolkit REQUIRED QUIET)

target_sources(benchmark_engines PRIVATE engines/on_gpu.cpp engines/split.cpp)
target_compile_definitions(benchmark_engines PRIVATE SUMBOX_HAS_CUDA)
target_link_libraries(benchmark_engines PRIVATE CUDA::cudart_static)

sumbox_emulated_copy(benchmark_engines)
