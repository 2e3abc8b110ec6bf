# The parts that need sumbox.h but not the library, so that tests can put a faulty one in its place.
sumbox_layer(bench options.cpp output.cpp run.cpp values.cpp workload.cpp)
target_include_directories(sumbox_bench PUBLIC ${PROJECT_SOURCE_DIR}/worker/include)
target_link_libraries(sumbox_bench PUBLIC sumbox_base
                      PRIVATE CLI11::CLI11 nlohmann_json::nlohmann_json)

add_executable(sumbox-bench main.cpp)
target_link_libraries(sumbox-bench PRIVATE sumbox_bench sumbox)
if(TARGET sumbox_dpdk)
  add_dependencies(sumbox-bench sumbox_dpdk)  # which it loads with SUMBOX_DPDK
endif()
install(TARGETS sumbox-bench)
