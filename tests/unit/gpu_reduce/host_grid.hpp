#pragma once

#include "gpu_reduce/cuda/kernel_body.hpp"

namespace sumbox::testing {

// Runs every thread of a launch on the host. It goes backwards, so that a thread that writes past
// its own piece spoils a neighbour's result.
void run_grid_on_host(const FoldJob* jobs, cuda::Grid grid);

}  // namespace sumbox::testing
