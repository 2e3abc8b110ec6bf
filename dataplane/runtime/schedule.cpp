#include "dataplane/runtime/schedule.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace sumbox {
namespace {

// Peaks that add up to less than this share of the time do not keep the lanes spread. Most are a
// core that was preempted in the middle of a turn.
constexpr double kIgnoredPeaks = 0.05;

// A core with one lane does not count, since no move could relieve it.
Duration busiest_shared_core(const Placement& placement, std::span<const Duration> busy) {
  std::array<Duration, kMaxLanes> totals{};
  for (size_t lane = 0; lane < busy.size(); ++lane) totals[placement.core_of[lane]] += busy[lane];
  Duration most{};
  for (size_t displaced = placement.cores; displaced < busy.size(); ++displaced) {
    most = std::max(most, totals[placement.core_of[displaced]]);
  }
  return most;
}

// The lanes that lose their cores go, heaviest first, each to the core with the least to do.
Placement pack(std::span<const Duration> busy, size_t cores) {
  std::array<uint8_t, kMaxLanes> lanes{};
  std::iota(lanes.begin(), lanes.end(), 0);
  const std::span displaced = std::span(lanes).first(busy.size()).subspan(cores);
  std::ranges::sort(displaced, std::greater{}, [busy](uint8_t lane) { return busy[lane]; });

  Placement placement = Placement::spread(cores);
  std::array<Duration, kMaxLanes> totals{};
  std::ranges::copy(busy, totals.begin());
  for (const uint8_t lane : displaced) {
    Duration* lightest = std::min_element(totals.data(), totals.data() + cores);
    *lightest += busy[lane] + 1ns;  // so that idle lanes are shared out too
    placement.core_of[lane] = lightest - totals.data();
  }
  return placement;
}

// Training is bursts and pauses, and it is the bursts that must fit.
size_t cores_for_peaks(const Schedule& schedule) {
  size_t cores = kMaxLanes;
  for (Duration peaks{}; cores > 1; --cores) {
    peaks += schedule.time_needing[cores];
    if (peaks > kIgnoredPeaks * schedule.watched) break;
  }
  return cores;
}

Placement gather(const Schedule& schedule, size_t lanes) {
  const std::span busy = std::span(schedule.busy).first(lanes);
  for (size_t cores = cores_for_peaks(schedule); cores < schedule.placement.cores; ++cores) {
    const Placement packed = pack(busy, cores);
    if (busiest_shared_core(packed, busy) <= Schedule::kGatherBelow * schedule.watched) {
      return packed;
    }
  }
  return schedule.placement;
}

}  // namespace

Placement Placement::spread(size_t lanes) {
  Placement placement{.cores = lanes};
  std::iota(placement.core_of.begin(), placement.core_of.begin() + lanes, 0);
  return placement;
}

Schedule review(Schedule schedule, std::span<const Duration> busy, Duration elapsed) {
  // A full core hides how much more is wanted, so take all, and give back what proves spare.
  if (busiest_shared_core(schedule.placement, busy) > Schedule::kSpreadAbove * elapsed) {
    return {Placement::spread(busy.size())};
  }

  Duration total{};
  for (size_t lane = 0; lane < busy.size(); ++lane) {
    schedule.busy[lane] += busy[lane];
    total += busy[lane];
  }
  const auto needed = static_cast<size_t>(std::ceil(total / (Schedule::kGatherBelow * elapsed)));
  schedule.time_needing[std::min(needed, kMaxLanes)] += elapsed;
  schedule.watched += elapsed;
  if (schedule.watched < Schedule::kGatherAfter) return schedule;
  return {gather(schedule, busy.size())};
}

}  // namespace sumbox
