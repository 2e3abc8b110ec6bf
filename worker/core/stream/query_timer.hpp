#pragma once

#include <algorithm>
#include <random>

#include "base/units.hpp"

namespace sumbox {

// Says when to ask the box about the lowest missing chunk, and when to give up on the path. Gaps
// find most losses sooner; this covers the last packets of a burst and repairs that are lost too.
class QueryTimer {
 public:
  // Longer than kSilenceLimit, so that a dead box or a cut cable is reported as that.
  static constexpr Duration kGiveUp = 8s;

  explicit QueryTimer(uint32_t rank) : jitter_(rank + 1) {}

  // How long a chunk should take if nothing is lost and nobody is late.
  void expect(Duration delay) { expected_ = delay; }

  // The lowest missing chunk is a new one.
  void restart(Time now) {
    waiting_since_ = now;
    hurry(now);
  }
  // The box has said that the delay is not this rank's doing.
  void postpone_giving_up(Time now) { waiting_since_ = now; }
  // The box has said that something was lost, so backing off is of no use.
  void hurry(Time now) {
    interval_ = first_interval();
    due_ = now + interval_;
  }
  // Backs off, or a thousand ranks that wait for a late one would flood the box.
  void asked(Time now) {
    interval_ = std::min(2 * interval_, std::max(first_interval(), kLongestInterval));
    // In step with the others, the same rank's query would find a small buffer full every time.
    due_ = now + interval_ - interval_ * static_cast<int>(jitter_() % 256) / 1024;
  }

  Time due() const { return due_; }
  bool has_given_up(Time now) const { return now - waiting_since_ > kGiveUp; }

 private:
  static constexpr Duration kLongestInterval = 100ms;

  Duration first_interval() const { return std::clamp<Duration>(2 * expected_, 1ms, 1s); }

  std::minstd_rand jitter_;
  Duration expected_{};
  Duration interval_{};
  Time due_{};
  Time waiting_since_{};
};

}  // namespace sumbox
