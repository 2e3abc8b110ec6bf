#include "gpu_reduce/cuda/gpus.hpp"

namespace sumbox {
namespace {

[[noreturn]] void fail_without_cuda() {
  throw CudaUnavailable("this build has no CUDA engine",
                        "install the CUDA Toolkit and rebuild with -DSUMBOX_CUDA=ON");
}

}  // namespace

std::vector<FoundGpu> find_gpus(const std::vector<int>& /*numbers*/) { fail_without_cuda(); }

std::vector<OpenGpu> open_gpus(const EngineSettings& /*settings*/, const Regions& /*regions*/) {
  fail_without_cuda();
}

}  // namespace sumbox
