#include "gpu_reduce/cuda/resources.hpp"

#include <thread>

namespace sumbox::cuda {
namespace {

Regions with_scratch(Regions regions, std::span<TrialScratch> scratch) {
  regions.push_back(std::as_writable_bytes(scratch));
  return regions;
}

}  // namespace

Resources::Resources(int first_gpu, size_t gpus, Regions regions)
    : scratch_(gpus), pinned_(first_gpu, with_scratch(std::move(regions), scratch_)) {}

std::shared_ptr<Resources> Resources::make(int first_gpu, size_t gpus, const Regions& regions,
                                           Duration gpu_timeout) {
  return {new Resources(first_gpu, gpus, regions), [gpu_timeout](Resources* resources) {
            if (resources->kernels_end_within(gpu_timeout)) delete resources;
          }};
}

bool Resources::kernels_end_within(Duration timeout) const {
  const Time deadline = std::chrono::steady_clock::now() + timeout;
  for (const Channel& channel : channels_) {
    cudaSetDevice(channel.device);
    while (cudaStreamQuery(channel.stream.get()) == cudaErrorNotReady) {
      if (std::chrono::steady_clock::now() > deadline) return false;
      std::this_thread::sleep_for(100us);
    }
  }
  return true;
}

}  // namespace sumbox::cuda
