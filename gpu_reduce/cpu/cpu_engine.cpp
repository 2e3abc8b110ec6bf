#include "gpu_reduce/cpu/cpu_engine.hpp"

#include <algorithm>

#include "base/invariant.hpp"

namespace sumbox {

void CpuEngine::submit(uint32_t batch, std::span<const FoldJob> jobs) {
  ensure(ended_count_ < kMaxBatches, "at most kMaxBatches batches are in flight");
  for (const FoldJob& job : jobs) fold(job);
  ended_[ended_count_++] = batch;
}

std::optional<Engine::Completion> CpuEngine::poll() {
  if (ended_count_ == 0) return std::nullopt;
  const uint32_t oldest = ended_.front();
  std::shift_left(ended_.begin(), ended_.end(), 1);
  --ended_count_;
  return Completion{oldest, true};
}

}  // namespace sumbox
