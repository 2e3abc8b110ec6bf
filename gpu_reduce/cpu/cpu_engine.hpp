#pragma once

#include "base/fifo.hpp"
#include "gpu_reduce/engine.hpp"

namespace sumbox {

// Folds on the calling core, within submit(), while the packets are still in its cache.
class CpuEngine : public Engine {
 public:
  void submit(uint32_t batch, std::span<const FoldJob> jobs) override;
  std::optional<Completion> poll() override;

 private:
  Fifo<uint32_t> ended_{kMaxBatches};  // in the order of submission, so that no batch can starve
};

}  // namespace sumbox
