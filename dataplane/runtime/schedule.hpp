// Decides which core runs which lane. Pure: the lanes' busy times come in as arguments.
#pragma once

#include <array>
#include <span>

#include "base/units.hpp"
#include "protocol/limits.hpp"

namespace sumbox {

// Cores are numbered best first, and those in use are the first `cores`. Lane i is on core i
// whenever that core is in use, so that few lanes move.
struct Placement {
  static Placement spread(size_t lanes);

  size_t cores = 0;
  std::array<uint8_t, kMaxLanes> core_of{};  // by lane
};

struct Schedule {
  static constexpr Duration kReviewInterval = 5ms;
  // The gap between these two shares of a core is what keeps a steady load from moving lanes.
  static constexpr double kSpreadAbove = 0.8;
  static constexpr double kGatherBelow = 0.5;
  static constexpr Duration kGatherAfter = 1s;

  Placement placement;

  // What has been seen since lanes last spread, or could have gathered.
  Duration watched{};
  std::array<Duration, kMaxLanes> busy{};              // by lane
  std::array<Duration, kMaxLanes + 1> time_needing{};  // by the number of cores needed
};

// The schedule after a time `elapsed`, in which each lane was at work for its entry of `busy`.
// Lanes spread at once, since a full core drops packets, and gather only after a calm second.
Schedule review(Schedule schedule, std::span<const Duration> busy, Duration elapsed);

}  // namespace sumbox
