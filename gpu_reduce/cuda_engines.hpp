// Defined by cuda/ where the build has the CUDA Toolkit, and by no_cuda.cpp where it has not.
#pragma once

#include <stdexcept>

#include "gpu_reduce/engines.hpp"

namespace sumbox {

// what() is the cause.
struct CudaUnavailable : std::runtime_error {
  CudaUnavailable(const std::string& cause, const char* how_to_fix)
      : std::runtime_error(cause), fix(how_to_fix) {}

  const char* fix;
};

// Throws CudaUnavailable.
Engines make_cuda_engines(size_t cores, const std::vector<std::span<std::byte>>& regions);

}  // namespace sumbox
