// How many threads carry one of a rank's groups. libsumbox and `sumboxctl plan` must agree on it.
#pragma once

#include <algorithm>

#include "base/units.hpp"
#include "protocol/wire.hpp"

namespace sumbox {

inline constexpr uint32_t kMaxRankThreads = kMaxPaths;  // each sends on a path of its own
// About what one carries: docs/performance.md has the figures.
inline constexpr Rate kRateOfOneThread{15'000'000'000};

// With no setting, and CPUs to spare. A link of unknown rate gets one.
constexpr uint32_t threads_to_fill(Rate link) {
  constexpr uint64_t kMostByDefault = 4;
  if (link.is_unlimited()) return 1;
  const uint64_t wanted = (link.bits_per_second + kRateOfOneThread.bits_per_second - 1) /
                          kRateOfOneThread.bits_per_second;
  return std::clamp<uint64_t>(wanted, 1, kMostByDefault);
}

}  // namespace sumbox
