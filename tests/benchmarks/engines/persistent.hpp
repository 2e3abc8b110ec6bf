// A kernel that stays on the GPU and takes batches from mailboxes. It sums fp32 and bf16 alone.
// That makes it easier than a box's kernel. The fake runtime serves its mailboxes with a thread.
#pragma once

#include <cuda_runtime_api.h>

#include "gpu_reduce/cuda/kernel_body.hpp"
#include "gpu_reduce/engine.hpp"

namespace sumbox::benchmark {

// For one batch at a time, in pinned memory. The methods are the host's.
struct Mailbox {
  // Null `jobs` end the kernel's service of this mailbox.
  void post(const FoldJob* new_jobs, cuda::Grid new_grid) {
    jobs = new_jobs;
    grid = new_grid;
    __atomic_store_n(&posted, posted + 1, __ATOMIC_RELEASE);
  }
  bool is_done() const { return __atomic_load_n(&done, __ATOMIC_ACQUIRE) == posted; }

  const FoldJob* jobs;
  cuda::Grid grid;
  uint32_t posted;            // how many batches, so far
  alignas(64) uint32_t done;  // likewise; the GPU writes it
};

// Serves Engine::kMaxBatches mailboxes, which start out zero. A process may call this once.
cudaError_t launch_persistent_kernel(Mailbox* mailboxes, cudaStream_t stream);

}  // namespace sumbox::benchmark
