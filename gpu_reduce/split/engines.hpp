// Chooses, measures and starts the box's engines.
#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <vector>

#include "gpu_reduce/engine.hpp"
#include "gpu_reduce/settings.hpp"
#include "gpu_reduce/split/roofline.hpp"

namespace sumbox {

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
