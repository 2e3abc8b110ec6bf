// Measures the reduce engines, and prints JSON. scripts/gpu-check runs every mode and judges them.
#include <fmt/format.h>

#include "tests/benchmarks/engines/measure.hpp"

namespace sumbox::benchmark {
namespace {

constexpr const char* kUsage = R"(usage: benchmark_engines [--small] MODE
  cpu           one core's engine, for each size of batch
  cuda          the same on GPU 0, beside a cudaMemcpy of the same pinned memory
  split-1       the CPU and the GPUs apart and together, fed by 1 core
  split-4       the same, fed by 4
--small only proves that a mode runs: its figures mean nothing.
)";

std::optional<std::string> run_mode(std::string_view mode, const Scale& scale) {
  if (mode == "cpu") return measure_cpu(scale);
#ifdef SUMBOX_HAS_CUDA
  if (mode == "split-1") return measure_split(1, scale);
  if (mode == "split-4") return measure_split(4, scale);
  if (mode == "cuda") return measure_cuda(scale);
#endif
  return std::nullopt;
}

}  // namespace
}  // namespace sumbox::benchmark

int main(int argc, char** argv) {
  using namespace sumbox::benchmark;
  const bool is_small = argc == 3 && std::string_view(argv[1]) == "--small";
  try {
    if (argc == 2 || is_small) {
      if (const auto json = run_mode(argv[argc - 1], is_small ? kSmallScale : kFullScale)) {
        fmt::print("{}\n", *json);
        return 0;
      }
    }
  } catch (const std::exception& error) {
    fmt::print(stderr, "benchmark_engines: {}\n", error.what());
    return 1;
  }
  fmt::print(stderr, "{}", kUsage);
  return 2;
}
