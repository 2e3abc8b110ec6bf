#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "gpu_reduce/cuda/runtime.hpp"

namespace sumbox::cuda {

// Host memory that every GPU may read and write in place, for as long as this lives.
class PinnedRegions {
 public:
  // The regions may come in any order, and share pages. They are pinned through
  // `gpu`. Throws CudaUnavailable.
  PinnedRegions(int gpu, const Regions& regions);
  ~PinnedRegions() { cudaSetDevice(gpu_); }

  // The GPUs' address for these bytes, or null unless all of them are pinned.
  std::byte* on_device(const std::byte* host, size_t bytes) const;

 private:
  struct Pinned {
    std::unique_ptr<std::byte, Release<cudaHostUnregister>> host;
    size_t bytes;
    void* device;
  };

  int gpu_;
  std::vector<Pinned> pinned_;  // by host address
};

}  // namespace sumbox::cuda
