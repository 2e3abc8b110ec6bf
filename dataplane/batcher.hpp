#pragma once

#include <array>
#include <vector>

#include "dataplane/lane_group.hpp"
#include "gpu_reduce/engine.hpp"

namespace sumbox {

// Gathers full slots from any groups into batches for one engine. A batch is whatever is there when
// the lane comes round: it grows with the load, and a lone chunk never waits for company.
class Batcher {
 public:
  Batcher(Engine& engine, BufferPool& pool);

  // Takes some of the group's full slots, as room allows, and says whether it took any.
  bool take_from(LaneGroup& group);
  void submit();
  // Hands finished slots back to their groups, and says whether there were any.
  bool collect();

  bool is_waiting_for_engine() const { return free_.size() < batches_.size(); }
  uint64_t failed_batches() const { return failed_batches_.get(); }

 private:
  struct Origin {
    LaneGroup* group;
    Slot* slot;
    Buffer output;
  };
  struct Batch {
    std::vector<FoldJob> jobs;
    std::vector<const std::byte*> inputs;  // the jobs point into this
    std::vector<Origin> origins;
  };

  bool add(LaneGroup& group, Slot& slot);

  Engine& engine_;
  BufferPool& pool_;
  std::array<Batch, Engine::kMaxBatches> batches_;
  std::vector<uint32_t> free_;  // the last of them is being filled
  Counter failed_batches_;
};

}  // namespace sumbox
