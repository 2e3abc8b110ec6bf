#include "dataplane/batcher.hpp"

namespace sumbox {
namespace {

constexpr size_t kSlotsPerGroupAndTurn = 64;  // so that no group keeps the others out

}  // namespace

Batcher::Batcher(Engine& engine, BufferPool& pool) : engine_(engine), pool_(pool) {
  for (Batch& batch : batches_) {
    batch.jobs.reserve(Engine::kMaxBatchJobs);
    batch.inputs.reserve(Engine::kMaxBatchInputs);
    batch.origins.reserve(Engine::kMaxBatchJobs);
    free_.push_back(free_.size());
  }
}

bool Batcher::take_from(LaneGroup& group) {
  Aggregator& aggregator = *group.aggregator;
  size_t taken = 0;
  for (; taken < kSlotsPerGroupAndTurn && !aggregator.full().empty(); ++taken) {
    Slot& slot = *aggregator.full().front();
    if (slot.payloads == 0) {
      aggregator.reduced(slot, {});  // every op makes zero of zeros
    } else if (copies(slot.chunk.kind)) {
      aggregator.reduced(slot, std::move(slot.inputs[slot.chunk.owner()]));
    } else if (!add(group, slot)) {
      break;
    }
    aggregator.full().pop();
  }
  return taken > 0;
}

bool Batcher::add(LaneGroup& group, Slot& slot) {
  if (free_.empty()) return false;
  Batch& batch = batches_[free_.back()];
  if (batch.jobs.size() == Engine::kMaxBatchJobs ||
      batch.inputs.size() + slot.inputs.size() > Engine::kMaxBatchInputs) {
    return false;
  }
  Buffer output = pool_.allocate();
  if (!output) return false;

  const size_t elements = group.aggregator->shape().elements_in(slot.chunk);
  output.truncate(elements * size_of(slot.chunk.output));
  batch.jobs.push_back({.reduction = slot.chunk.reduction(),
                        .inputs = batch.inputs.data() + batch.inputs.size(),
                        .input_count = static_cast<uint32_t>(slot.inputs.size()),
                        .output = output.data(),
                        .elements = elements});
  for (const Buffer& input : slot.inputs) batch.inputs.push_back(input.data());
  batch.origins.push_back({&group, &slot, std::move(output)});
  ++group.jobs_in_engine;
  return true;
}

void Batcher::submit() {
  if (free_.empty() || batches_[free_.back()].jobs.empty()) return;
  engine_.submit(free_.back(), batches_[free_.back()].jobs);
  free_.pop_back();
}

bool Batcher::collect() {
  bool collected = false;
  while (is_waiting_for_engine()) {
    const std::optional<Engine::Completion> completion = engine_.poll();
    if (!completion) break;
    Batch& batch = batches_[completion->batch];
    if (!completion->succeeded) {
      failed_batches_.add();
      for (const FoldJob& job : batch.jobs) fold(job);
    }
    for (Origin& origin : batch.origins) {
      origin.group->aggregator->reduced(*origin.slot, std::move(origin.output));
      --origin.group->jobs_in_engine;
    }
    batch.jobs.clear();
    batch.inputs.clear();
    batch.origins.clear();
    free_.push_back(completion->batch);
    collected = true;
  }
  return collected;
}

}  // namespace sumbox
