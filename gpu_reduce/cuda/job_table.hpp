#pragma once

#include <optional>

#include "gpu_reduce/cuda/pinned_regions.hpp"

namespace sumbox::cuda {

// A batch's jobs with the GPU's addresses, for every thread of the kernel to read.
struct JobTable {
  FoldJob jobs[Engine::kMaxBatchJobs];
  const std::byte* inputs[Engine::kMaxBatchInputs];

  // `on_device` is where the kernel will find this table. Returns how many of its bytes are in use,
  // or nothing if the GPU cannot reach one of the buffers.
  std::optional<size_t> fill(std::span<const FoldJob> batch, const PinnedRegions& pinned,
                             const JobTable* on_device);
};

}  // namespace sumbox::cuda
