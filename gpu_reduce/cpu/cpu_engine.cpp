#include "gpu_reduce/cpu/cpu_engine.hpp"

#include "base/invariant.hpp"

namespace sumbox {

void CpuEngine::submit(uint32_t batch, std::span<const FoldJob> jobs) {
  ensure(ended_.size() < kMaxBatches, "at most kMaxBatches batches are in flight");
  for (const FoldJob& job : jobs) fold(job);
  ended_.push(batch);
}

std::optional<Engine::Completion> CpuEngine::poll() {
  if (ended_.empty()) return std::nullopt;
  return Completion{ended_.pop(), true};
}

}  // namespace sumbox
