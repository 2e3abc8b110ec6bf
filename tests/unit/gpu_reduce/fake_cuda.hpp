// A stand-in for the CUDA runtime, as its documentation describes it. Work runs late, when a stream
// is queried, and pinned memory has other addresses on the "GPU" than on the host.
#pragma once

#include <cuda_runtime_api.h>

#include <cstdint>
#include <map>

namespace sumbox::testing {

struct FakeGpu {
  int compute_capability = 9;
  size_t pinnable_bytes = SIZE_MAX;
  bool busy = false;                       // queued work does not end unless it is waited for
  bool writes_results = true;              // if not, kernels end without having done anything
  cudaError_t launch_error = cudaSuccess;  // what queuing a kernel returns
  cudaError_t fault = cudaSuccess;         // what every stream reports, in place of running

  size_t launches = 0;
  size_t allocations = 0;              // of memory and streams, not yet released
  std::map<uintptr_t, size_t> pinned;  // bytes, by host address
};

inline FakeGpu fake_gpu;

}  // namespace sumbox::testing
