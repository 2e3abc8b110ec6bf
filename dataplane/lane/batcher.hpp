#pragma once

#include <array>
#include <vector>

#include "dataplane/lane/lane_group.hpp"
#include "gpu_reduce/engine.hpp"

namespace sumbox {

// Gathers full slots from any groups into batches for one engine. A batch is whatever is there when
// the lane comes round, so it grows with the load. It waits for more only while another is in
// flight, so a lone chunk is never delayed.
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
    uint64_t bytes = 0;                            // of input
    bool is_full = false;                          // a slot found no room in it
    std::bitset<Engine::kMaxBatchJobs> abandoned;  // the jobs that still need another output
  };

  bool add(LaneGroup& group, Slot& slot);
  // Folds a failed batch on the CPU, unless it has to wait for buffers.
  bool redo(Batch& batch);
  void finish(uint32_t number);

  Engine& engine_;
  BufferPool& pool_;
  std::array<Batch, Engine::kMaxBatches> batches_;
  std::vector<uint32_t> free_;  // the last of them is being filled
  std::vector<uint32_t> to_redo_;
  std::vector<Buffer> abandoned_;  // kept from the pool for good, as a hung GPU may write to them
  Counter failed_batches_;
};

}  // namespace sumbox
