#pragma once

#include <cuda_runtime_api.h>

#include "gpu_reduce/cuda/kernel_body.hpp"

namespace sumbox::cuda {

// Queues kernel_body() over the grid. `jobs`, and all that they point to, are device addresses.
cudaError_t launch_kernel(const FoldJob* jobs, Grid grid, cudaStream_t stream);

}  // namespace sumbox::cuda
