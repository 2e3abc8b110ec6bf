// Finds the GPU, proves that it folds as the CPU does, and starts the engines.
#include <fmt/format.h>

#include <array>
#include <random>
#include <utility>

#include "gpu_reduce/cuda/cuda_engine.hpp"
#include "gpu_reduce/cuda_engines.hpp"

namespace sumbox {
namespace {

constexpr int kLeastComputeCapability = 8;

std::string find_gpu() {
  constexpr const char* kFix = "fit one, with a driver as new as this build's CUDA Toolkit";
  int driver_version = 0;
  cudaDriverGetVersion(&driver_version);  // CUDA's own error calls a missing driver "insufficient"
  if (driver_version == 0) throw CudaUnavailable("no usable NVIDIA GPU (no driver found)", kFix);
  int count = 0;
  cuda::require(cudaGetDeviceCount(&count), "no usable NVIDIA GPU", kFix);
  cudaDeviceProp gpu{};
  cuda::require(cudaGetDeviceProperties(&gpu, 0), "cannot query the GPU");
  std::string name = fmt::format("{} (sm_{}{})", gpu.name, gpu.major, gpu.minor);
  if (gpu.major < kLeastComputeCapability) {
    throw CudaUnavailable(name + " is older than sm_80",
                          "choose a newer GPU with CUDA_VISIBLE_DEVICES");
  }
  return name;
}

// This also loads the kernel, which would otherwise stall the first batch.
void check_gpu_against_cpu() {
  constexpr size_t kRanks = 3;
  constexpr size_t kBytes = 1024;
  struct alignas(4096) Page {
    std::array<std::byte, kBytes> inputs[kRanks];
    std::array<std::byte, kBytes> output;
  };
  const auto page = std::make_unique<Page>();
  std::minstd_rand random;
  std::array<const std::byte*, kRanks> inputs{};
  for (size_t rank = 0; rank < kRanks; ++rank) {
    for (std::byte& byte : page->inputs[rank]) byte = static_cast<std::byte>(random());
    inputs[rank] = page->inputs[rank].data();
  }
  cuda::CudaEngine engine(std::make_shared<cuda::PinnedRegions>(
      std::vector<std::span<std::byte>>{std::as_writable_bytes(std::span(page.get(), 1))}));

  for (const Type type :
       {Type::float32, Type::float64, Type::float16, Type::bfloat16, Type::int8}) {
    const FoldJob job{{type, type, Op::avg, kRanks},
                      inputs.data(),
                      kRanks,
                      page->output.data(),
                      kBytes / size_of(type)};
    fold(job);
    const auto expected = std::exchange(page->output, {});
    engine.submit(0, {&job, 1});
    cuda::require(cudaDeviceSynchronize(), "the GPU failed a trial batch");
    const std::optional<Engine::Completion> trial = engine.poll();
    if (!trial || !trial->succeeded || page->output != expected) {
      throw CudaUnavailable(fmt::format("the GPU did not get a trial of {} right", name_of(type)),
                            "run scripts/gpu-check for the details");
    }
  }
}

}  // namespace

Engines make_cuda_engines(size_t cores, const std::vector<std::span<std::byte>>& regions) {
  Engines engines{{}, "cuda", "found " + find_gpu()};
  check_gpu_against_cpu();
  const auto pinned = std::make_shared<cuda::PinnedRegions>(regions);
  while (engines.per_core.size() < cores) {
    engines.per_core.push_back(std::make_unique<cuda::CudaEngine>(pinned));
  }
  return engines;
}

}  // namespace sumbox
