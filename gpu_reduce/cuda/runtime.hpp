// Owners for the CUDA runtime's resources. Making one throws CudaUnavailable if it fails.
#pragma once

#include <cuda_runtime_api.h>

#include <memory>
#include <string>

#include "gpu_reduce/cuda/gpus.hpp"

namespace sumbox::cuda {

inline void require(cudaError_t status, const std::string& failure,
                    const char* fix = "check the GPU and its free memory with nvidia-smi") {
  if (status != cudaSuccess) {
    throw CudaUnavailable(failure + " (" + cudaGetErrorString(status) + ")", fix);
  }
}

// Makes this GPU the calling thread's current one.
inline int use_gpu(int number) {
  require(cudaSetDevice(number), "cannot use GPU " + std::to_string(number));
  return number;
}

template <auto kRelease>
struct Release {
  void operator()(auto* resource) const { kRelease(resource); }
};

template <class T>
using DeviceMemory = std::unique_ptr<T, Release<cudaFree>>;
template <class T>
using HostMemory = std::unique_ptr<T, Release<cudaFreeHost>>;
using Stream = std::unique_ptr<CUstream_st, Release<cudaStreamDestroy>>;

template <class T>
DeviceMemory<T> allocate_on_device(size_t count = 1) {
  void* memory = nullptr;
  require(cudaMalloc(&memory, count * sizeof(T)), "cannot allocate GPU memory");
  return DeviceMemory<T>(static_cast<T*>(memory));
}

// Pinned, so that a copy from it does not block.
template <class T>
HostMemory<T> allocate_on_host() {
  void* memory = nullptr;
  require(cudaMallocHost(&memory, sizeof(T)), "cannot allocate pinned memory",
          "free some of the host's memory");
  return HostMemory<T>(static_cast<T*>(memory));
}

inline Stream make_stream() {
  cudaStream_t stream = nullptr;
  require(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "cannot make a CUDA stream");
  return Stream(stream);
}

}  // namespace sumbox::cuda
