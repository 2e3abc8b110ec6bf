#include "tests/unit/gpu_reduce/host_grid.hpp"

namespace sumbox::testing {

void run_grid_on_host(const FoldJob* jobs, cuda::Grid grid) {
  for (uint32_t job = grid.jobs; job-- > 0;) {
    for (uint32_t block = grid.blocks_per_job; block-- > 0;) {
      for (uint32_t thread = cuda::kBlockThreads; thread-- > 0;) {
        cuda::kernel_body(jobs, job, block, thread);
      }
    }
  }
}

}  // namespace sumbox::testing
