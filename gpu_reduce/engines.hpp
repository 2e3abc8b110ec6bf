// Chooses and starts the box's engines.
#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "gpu_reduce/engine.hpp"

namespace sumbox {

enum class EngineKind { automatic, cpu, cuda };

struct Engines {
  std::vector<std::unique_ptr<Engine>> per_core;
  std::string name;    // "cpu" or "cuda"
  std::string reason;  // why this one, and on what hardware
};

// `regions` hold every buffer that a job will name, and must outlive the engines. Throws SetupError
// if `kind` is cuda and that engine cannot start. CUDA's own threads inherit the caller's cores.
Engines make_engines(EngineKind kind, size_t cores,
                     const std::vector<std::span<std::byte>>& regions);

}  // namespace sumbox
