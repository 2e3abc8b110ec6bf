#pragma once

#include <deque>
#include <optional>

#include "worker/core/failover/failover.hpp"
#include "worker/core/local/local_reducer.hpp"

namespace sumbox {

// The part of a local-first group that a flat one lacks. It finds out which ranks share a server,
// has them share memory, joins a group on the box for each slice that this rank carries, and then
// runs the reducer.
//
// It fails only by failing the flat group. That one has every rank, so its errors reach a rank that
// is waiting only for shared memory.
class LocalStage {
 public:
  // `flat` and `requests` must outlive it.
  LocalStage(GroupTerms terms, const LocalSizes& sizes, MakePool make_pool, Failover& flat,
             std::vector<io::Request>& requests);

  void on_mailbox(const Introduction& own);
  void on_memory(std::byte* memory, Time now);
  void on_no_memory(const std::string& error, Time now);
  // True if the reducer has moved.
  bool advance(Time now);
  Time deadline() const;

  bool has_started() const { return step_ == Step::running; }
  uint32_t block_width() const { return blocks_.width; }
  // Null if no ranks can combine.
  LocalReducer* reducer() { return reducer_ ? &*reducer_ : nullptr; }
  std::deque<Failover>& slice_groups() { return slice_groups_; }
  const std::deque<Failover>& slice_groups() const { return slice_groups_; }

 private:
  enum class Step : uint8_t {
    joining,
    opening,
    introducing,
    sharing,
    mapping,
    joining_slices,
    meeting,
    running
  };

  void set_up();
  void share_memory();
  void start_reducer();
  void post_to_flat_group(const Collective& collective, Step next);
  void check_slice_groups(Time now);
  uint32_t rank() const { return terms_.join.rank; }
  uint32_t block() const { return blocks_.block_of(rank()); }
  size_t ring_bytes() const {
    return SharedRing::bytes_for(blocks_.members_of(block()), sizes_.piece_bytes);
  }

  GroupTerms terms_;
  Introduction own_;
  LocalSizes sizes_;
  MakePool make_pool_;
  Failover& flat_;
  std::vector<io::Request>& requests_;

  Step step_ = Step::joining;
  std::vector<Introduction> introductions_;
  Blocks blocks_;
  std::byte* memory_ = nullptr;
  std::vector<uint32_t> slices_;       // that this rank carries through the box
  std::deque<Failover> slice_groups_;  // for each of those
  std::optional<LocalReducer> reducer_;

  Time advance_at_ = kNever;
  Time release_memory_at_ = kNever;
  Time blame_slice_at_ = kNever;
};

}  // namespace sumbox
