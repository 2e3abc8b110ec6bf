// Chooses, measures and starts the box's engines.
#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "gpu_reduce/engine.hpp"
#include "gpu_reduce/roofline.hpp"

namespace sumbox {

using Regions = std::vector<std::span<std::byte>>;

enum class EngineKind { automatic, cpu, cuda };

struct EngineSettings {
  EngineKind kind = EngineKind::automatic;
  size_t lanes = 1;          // the box has as many cores
  std::vector<int> devices;  // CUDA's numbers; with none, every GPU that can run the kernel
  // A batch takes milliseconds at most, so a GPU that is silent for this long has hung.
  Duration gpu_timeout = 2s;
};

struct Engines {
  std::vector<std::unique_ptr<Engine>> per_lane;
  std::shared_ptr<const Roofline> model;
  std::string name;    // "cpu", "cuda" or "cpu+cuda"
  std::string reason;  // why these, and on what hardware
};

// How many buffers the pool needs to spare, to replace those that hung GPUs may take with them.
size_t spare_buffers_for(const EngineSettings& settings);

// `regions` hold every buffer that a job will name, and must outlive the engines. The measuring
// reads them. Throws SetupError. CUDA's own threads inherit the caller's cores.
Engines make_engines(const EngineSettings& settings, const Regions& regions);

}  // namespace sumbox
