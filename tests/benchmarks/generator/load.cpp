#include "load.hpp"

#include <immintrin.h>

#include "dataplane/plan.hpp"

namespace sumbox::generator {

Load::Load(Cable& cable, std::vector<LoadGroup>& groups, uint32_t ranks, size_t sweep_chunks,
           Heartbeats* heartbeats)
    : cable_(cable),
      groups_(groups),
      by_id_(kMaxGroups),
      ranks_(ranks),
      sweep_chunks_(sweep_chunks),
      heartbeats_(heartbeats),
      sending_ranks_(ranks) {
  for (LoadGroup& group : groups) by_id_.at(group.id()) = &group;
}

template <class Condition>
void Load::run_until(Condition is_done, bool opens_chunks) {
  constexpr size_t kStepsAtOnce = 32;
  Time last_worked = now_ = std::chrono::steady_clock::now();
  while (!is_done()) {
    bool worked = cable_.receive([this](const Header& header, std::span<std::byte> payload) {
      LoadGroup* group = by_id_.at(header.group);
      if (group == nullptr) throw SetupError("the box sent a packet of another group");
      const uint64_t before = group->in_flight();
      group->check(header, payload, now_);
      in_flight_ -= before - group->in_flight();
    });
    for (size_t i = 0; i < kStepsAtOnce && step(opens_chunks); ++i) worked = true;
    cable_.flush();
    if (heartbeats_ != nullptr) heartbeats_->tend(now_);
    // Each look at the rings takes their cache lines from the receiver.
    for (int i = 0; !worked && i < 64; ++i) _mm_pause();

    const Time began = std::exchange(now_, std::chrono::steady_clock::now());
    if (worked) last_worked = now_;
    if (!worked) tally_.idle += now_ - began;
    if (now_ - last_worked > kSilenceLimit) throw SetupError("the receiver has stopped");
  }
}

Load::Tally Load::run_for(Duration duration) {
  const Time start = std::chrono::steady_clock::now();
  const uint64_t taken_before = cable_.packets_taken();
  tally_ = {};
  run_until([&] { return now_ - start >= duration; }, true);
  finish();
  tally_.time = now_ - start;
  tally_.packets = cable_.packets_taken() - taken_before;
  return tally_;
}

size_t Load::fill_windows() {
  finish();
  for (LoadGroup& group : groups_) {
    for (uint32_t slot = 0; slot < group.window(); ++slot) {
      sweep_.push_back({&group, group.open_chunk()});
    }
  }
  in_flight_ = sweep_.size();
  sending_ranks_ = ranks_ - 1;
  run_until([this] { return rank_ == sending_ranks_ && cable_.is_drained(); }, false);
  sending_ranks_ = ranks_;
  return sweep_.size();
}

void Load::finish() {
  run_until([this] { return in_flight_ == 0 && sweep_.empty() && cable_.is_drained(); }, false);
}

bool Load::step(bool opens_chunks) {
  if (!cable_.has_room() || rank_ == sending_ranks_) return false;
  if (sent_ == sweep_.size()) {
    if (rank_ == 0 && opens_chunks && sweep_.size() < sweep_chunks_) {
      if (open_chunk()) return true;
      // Where no result is on its way to make room, the box's limit cuts the sweep short.
      if (in_flight_ > sweep_.size()) return false;
    }
    if (sweep_.empty()) return false;
    sent_ = 0;
    if (++rank_ == ranks_) {
      rank_ = 0;
      sweep_.clear();
      ++tally_.sweeps;
    }
    return true;
  }
  const auto [group, sequence] = sweep_[sent_++];
  group->contribute(cable_, sequence, rank_, now_);
  return true;
}

bool Load::open_chunk() {
  LoadGroup& group = groups_[next_group_];
  if (heartbeats_ == nullptr) group.forget_chunks();
  if (group.is_at_limit()) return false;
  next_group_ = (next_group_ + 1) % groups_.size();
  sweep_.push_back({&group, group.open_chunk()});
  if (heartbeats_ != nullptr) ++in_flight_;
  return true;
}

}  // namespace sumbox::generator
