#pragma once

#include <array>

#include "gpu_reduce/engine.hpp"

namespace sumbox {

// Folds on the calling core, within submit(), while the packets are still in its cache.
class CpuEngine : public Engine {
 public:
  void submit(uint32_t batch, std::span<const FoldJob> jobs) override;
  std::optional<Completion> poll() override;

 private:
  // In the order of submission, so that no batch can starve.
  std::array<uint32_t, kMaxBatches> ended_{};
  size_t ended_count_ = 0;
};

}  // namespace sumbox
