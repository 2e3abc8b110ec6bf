#pragma once

#include <memory>
#include <vector>

#include "base/fifo.hpp"
#include "dataplane/lane/shared_window.hpp"
#include "protocol/rank_set.hpp"
#include "protocol/sealer.hpp"

namespace sumbox {

// One rank's part in a slot. A result goes back by the path that the contribution came by, so the
// rank alone splits its traffic, both ways.
struct Delivery {
  uint32_t arrived = 0;  // in ticks
  uint8_t path = 0;
  // These two number the result, as this rank was sent it.
  uint8_t counter_space = 0;
  uint16_t counter = 0;
};

// One chunk, from its first contribution until every rank has its result.
struct Slot {
  uint64_t sequence = 0;
  Chunk chunk;
  uint16_t first_rank = 0;
  Time first_arrival{};
  uint32_t window = 0;        // that it was opened under
  bool is_overdraft = false;  // the window has narrowed since
  bool is_released = false;
  uint16_t multicast_counter = 0;
  uint32_t arrivals = 0;
  uint32_t payloads = 0;
  uint64_t bytes_on_link = 0;
  uint64_t acknowledged = UINT64_MAX;  // the ranks that have arrived have the results below this
  std::vector<Buffer> inputs;          // by rank; empty for a header alone
  std::vector<Delivery> deliveries;    // by rank
  Payload result;                      // encrypted; empty when all its bits are zero
  RankSet arrived;
};

// One lane's share of a group's slots. Two rules keep it within buffers_for(), whatever ranks send:
// a slot opens only within the window, and a contribution counts only if its rank acknowledges
// every result that is a window behind it.
class SlotTable {
 public:
  // `window` must outlive it.
  SlotTable(const Shape& shape, uint8_t lane, SharedWindow& window);

  size_t buffers_held() const { return buffers_held_; }
  // The most buffers that slots from before the window last narrowed can still hold.
  uint64_t overdraft() const { return overdraft_; }
  uint32_t window() const { return window_.size.get(); }

  // For these four `sequence` must belong to this lane.
  Slot* find(uint64_t sequence) const;
  bool is_freed(uint64_t sequence) const { return index_of(sequence) < first_; }
  bool may_be_evicted(uint64_t sequence) const { return sequence < evicted_below_; }
  void prefetch(uint64_t sequence, uint16_t rank) const;

  Verdict store(const Header& header, Buffer payload, Time now);
  bool is_full(const Slot& slot) const { return slot.arrivals == shape_.ranks; }
  RankSet missing_from(const Slot& slot) const;

  // Frees a full slot's inputs, which are kept until here so that a failed batch can be redone.
  void set_result(Slot& slot, Payload result);
  void release(Slot& slot);
  // Acts on what the control thread has set. It may free any slot that is not full.
  void follow_window();

 private:
  // A lane's chunks, numbered from 0.
  uint64_t index_of(uint64_t sequence) const;
  uint64_t sequence_at(uint64_t index) const;
  bool is_within(uint32_t window, uint64_t sequence);
  Slot& open(const Header& header, uint32_t window, Time now);
  void free_results_below(uint64_t sequence);
  void free(std::unique_ptr<Slot> slot);
  uint64_t most_buffers(const Slot& slot) const { return slot.is_released ? 1 : shape_.ranks + 1; }

  Shape shape_;
  uint8_t lane_;
  SharedWindow& window_;
  uint64_t window_start_ = 0;  // as last read
  uint32_t widest_used_ = 0;   // since the window last narrowed
  uint64_t evictions_ = 0;
  uint64_t evicted_below_ = 0;

  Fifo<std::unique_ptr<Slot>> slots_;  // from index `first_` on; null where nothing has come
  uint64_t first_ = 0;
  uint64_t unreleased_ = 0;                   // the lowest such index
  std::vector<std::unique_ptr<Slot>> spare_;  // so that a steady stream allocates nothing
  size_t buffers_held_ = 0;
  uint64_t overdraft_ = 0;
};

}  // namespace sumbox
