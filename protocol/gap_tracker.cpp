#include "protocol/gap_tracker.hpp"

#include <algorithm>

#include "protocol/chunk.hpp"

namespace sumbox {
namespace {

constexpr Duration kLongestReorderDelay = 20ms;
constexpr Duration kRepairMargin = 100us;
// Some gaps never fill, as that of multicast results which this rank was sent by unicast.
constexpr uint8_t kMostAsks = 8;

}  // namespace

void GapTracker::arrived(uint16_t counter, bool is_repair, Time now) {
  sent_below(counter, now);
  if (counter == next_) {
    ++next_;
  } else {
    fill(counter, is_repair, now);
  }
}

void GapTracker::sent_below(uint16_t counter, Time now) {
  const uint16_t skipped = counter - next_;
  if (skipped == 0 || skipped > 2 * Shape::kMaxWindow) return;
  remember({.gap = {next_, skipped}, .opened = now, .due = now + reorder_delay_});
  next_ = counter;
}

std::optional<GapTracker::Gap> GapTracker::poll(Time now, Duration round_trip) {
  for (size_t i = 0; i < hole_count_; ++i) {
    Hole& hole = holes_[i];
    if (hole.due > now) continue;
    hole.due = now + round_trip * 5 / 4 + reorder_delay_ + kRepairMargin;
    const Gap gap = hole.gap;
    if (++hole.asked == kMostAsks) forget(i);
    return gap;
  }
  return std::nullopt;
}

void GapTracker::fill(uint16_t counter, bool is_repair, Time now) {
  for (size_t i = 0; i < hole_count_; ++i) {
    Hole hole = holes_[i];
    const auto [first, count] = hole.gap;
    const uint16_t before = counter - first;
    if (before >= count) continue;

    reorder_delay_ =
        is_repair ? reorder_delay_ * 15 / 16
                  : std::clamp((now - hole.opened) * 5 / 4, reorder_delay_, kLongestReorderDelay);
    forget(i);
    for (const Gap rest : {Gap{first, before}, Gap{static_cast<uint16_t>(counter + 1),
                                                   static_cast<uint16_t>(count - before - 1)}}) {
      hole.gap = rest;
      if (rest.count > 0) remember(hole);
    }
    return;
  }
}

void GapTracker::remember(const Hole& hole) {
  if (hole_count_ == holes_.size()) forget(0);
  holes_[hole_count_++] = hole;
}

void GapTracker::forget(size_t index) {
  std::copy(holes_.begin() + index + 1, holes_.begin() + hole_count_, holes_.begin() + index);
  --hole_count_;
}

}  // namespace sumbox
