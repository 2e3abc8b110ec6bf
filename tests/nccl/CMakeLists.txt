# What lets NVIDIA's own libnccl run without a GPU: see tests/e2e/nccl_rank.py.
add_library(nccl_mock MODULE cuda.cpp kernel.cpp nvml.cpp)
set_target_properties(nccl_mock PROPERTIES CXX_VISIBILITY_PRESET default)
target_link_options(nccl_mock PRIVATE LINKER:-soname,libnvidia-ml.so.1)

add_library(nccl-net-site MODULE site_plugin.cpp)
target_link_libraries(nccl-net-site PRIVATE sumbox_nccl)
target_link_options(nccl-net-site PRIVATE LINKER:-z,nodelete
  LINKER:--version-script=${PROJECT_SOURCE_DIR}/adapters/nccl/exports.map)
