// Defined by gpus.cpp where the build has the CUDA Toolkit, and by no_cuda.cpp where it has not.
#pragma once

#include <array>
#include <memory>
#include <stdexcept>
#include <string>

#include "gpu_reduce/engine.hpp"
#include "gpu_reduce/settings.hpp"

namespace sumbox {

// what() is the cause.
struct CudaUnavailable : std::runtime_error {
  CudaUnavailable(const std::string& cause, const char* how_to_fix)
      : std::runtime_error(cause), fix(how_to_fix) {}

  const char* fix;
};

// There is a GPU, so `auto` does not pass over this one in silence.
struct CannotPin : CudaUnavailable {
  using CudaUnavailable::CudaUnavailable;
};

// Memory that a trial may write to.
struct alignas(4096) TrialScratch {
  std::array<std::byte, kMiB> bytes;
};

struct FoundGpu {
  int number;
  std::string hardware;
};

struct OpenGpu : FoundGpu {
  std::vector<std::unique_ptr<Engine>> engines;  // one for each lane
  std::span<std::byte> scratch;                  // for trials; it lives as long as the engines
};

// Those with these numbers, or with none given all that can run the kernel. At least one. Both
// throw CudaUnavailable.
std::vector<FoundGpu> find_gpus(const std::vector<int>& numbers);
std::vector<OpenGpu> open_gpus(const EngineSettings& settings, const Regions& regions);

}  // namespace sumbox
