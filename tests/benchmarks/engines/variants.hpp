// Other ways to get a batch through GPU 0, to be timed against the engine's. They take only the
// benchmark's jobs, and throw on any error. Once they are measured, the engine should adopt the
// winner, and these files should go.
#pragma once

#include "gpu_reduce/cuda/resources.hpp"

namespace sumbox::benchmark {

struct Variant {
  std::string_view name;
  std::unique_ptr<Engine> (*make)(cuda::Resources& resources);
};

std::span<const Variant> variants();

}  // namespace sumbox::benchmark
