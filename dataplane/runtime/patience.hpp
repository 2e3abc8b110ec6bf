#pragma once

#include <algorithm>

#include "base/units.hpp"

namespace sumbox {

// How a core waits for work: how long it spins, and how long it naps on a queue that cannot wake
// it.
class Patience {
 public:
  explicit Patience(Time now) : last_work_(now) {}

  // Spinning is paid for out of work done. A loaded core bridges its gaps, and a lightly loaded
  // one, whose gaps are all short too, does not spin its life away.
  void worked(Time from, Time until) {
    const Duration spun = std::min(from - last_work_, spin());
    credit_ = std::min(credit_ - spun + (until - from) / kWorkForEachSpin, kMostCredit);
    last_work_ = until;
  }
  bool may_spin(Time now) const { return now - last_work_ < spin(); }

  // The longer the pause, the longer the nap: an eighth more delay, for next to no CPU. A group's
  // next step waits for a millisecond at most, or for a hundredth of a long pause.
  Duration nap(Time now, bool has_groups) const {
    const Duration pause = now - last_work_;
    const Duration bearable = has_groups ? std::max<Duration>(1ms, pause / 100) : kLongestNap;
    return std::clamp(std::min(pause / 8, bearable), kShortestNap, kLongestNap);
  }

  static constexpr Duration kShortestNap = 20us;

 private:
  static constexpr Duration kLongestNap = 25ms;
  static constexpr Duration kLongestSpin = 100us;
  static constexpr Duration kMostCredit = 1ms;
  static constexpr int kWorkForEachSpin = 4;

  Duration spin() const { return std::min(credit_, kLongestSpin); }

  Time last_work_;
  Duration credit_{};
};

}  // namespace sumbox
