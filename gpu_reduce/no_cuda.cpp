#include "gpu_reduce/cuda_engines.hpp"

namespace sumbox {

Engines make_cuda_engines(size_t /*cores*/, const std::vector<std::span<std::byte>>& /*regions*/) {
  throw CudaUnavailable("this build has no CUDA engine",
                        "install the CUDA Toolkit and rebuild with -DSUMBOX_CUDA=ON");
}

}  // namespace sumbox
