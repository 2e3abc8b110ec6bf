// A stand-in for the CUDA runtime, as its documentation describes it. Work runs late, on the thread
// that queries its stream, and pinned memory has other addresses on the "GPU" than on the host.
//
// A whole program that is linked with it reads two variables:
//   FAKE_GPUS=2               how many there are
//   FAKE_GPU_FAULT=hang:FILE  GPU 0 hangs, or with `error` fails, at a launch once FILE exists
#pragma once

#include <cuda_runtime_api.h>

#include <cstdint>
#include <functional>
#include <map>
#include <vector>

#include "gpu_reduce/cuda/kernel_body.hpp"

namespace sumbox::testing {

struct FakeGpu {
  int compute_capability = 9;
  bool busy = false;                       // queued work does not end
  bool writes_results = true;              // if not, kernels end without having done anything
  cudaError_t launch_error = cudaSuccess;  // what queuing a kernel returns
  cudaError_t fault = cudaSuccess;         // what every stream reports, in place of running
  size_t launches = 0;
  std::function<void(FakeGpu&)> after_launch;
};

struct FakeMachine {
  std::vector<FakeGpu> gpus{1};
  size_t pinnable_bytes = SIZE_MAX;

  size_t streams = 0;
  std::map<uintptr_t, size_t> allocated;  // bytes, by address
  std::map<uintptr_t, size_t> pinned;     // bytes, by host address
};

extern FakeMachine fake_machine;

// Runs a kernel whose arguments are the GPU's addresses. False if one of them is illegal.
bool run_fake_kernel(const FoldJob* jobs, cuda::Grid grid);

// Ends the work of every stream, as when a GPU that seemed hung comes back.
void finish_fake_work();

}  // namespace sumbox::testing

struct CUstream_st {
  int device;
  std::vector<std::function<void()>> queued;
};
