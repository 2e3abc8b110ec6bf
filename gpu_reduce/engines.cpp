#include "gpu_reduce/engines.hpp"

#include <fmt/format.h>

#include "base/setup_error.hpp"
#include "gpu_reduce/cpu_engine.hpp"
#include "gpu_reduce/cuda_engines.hpp"
#include "numeric/simd.hpp"

namespace sumbox {
namespace {

Engines make_cpu_engines(size_t cores, const char* why) {
  Engines engines{{}, "cpu", fmt::format("{}; folding with {}", why, name_of(best_simd()))};
  while (engines.per_core.size() < cores) engines.per_core.push_back(std::make_unique<CpuEngine>());
  return engines;
}

}  // namespace

Engines make_engines(EngineKind kind, size_t cores,
                     const std::vector<std::span<std::byte>>& regions) {
  if (kind == EngineKind::cpu) return make_cpu_engines(cores, "as configured");
  try {
    return make_cuda_engines(cores, regions);
  } catch (const CudaUnavailable& error) {
    if (kind == EngineKind::automatic) return make_cpu_engines(cores, error.what());
    throw SetupError(
        fmt::format("the cuda engine cannot start: {}; {}, or set reduce.engine to cpu",
                    error.what(), error.fix));
  }
}

}  // namespace sumbox
