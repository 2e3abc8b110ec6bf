#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>

#include "base/units.hpp"

namespace sumbox {

// Times how long a group has had a collective under way. Collectives overlap, and one lane may see
// the first chunk and another the last, in either order. It is touched twice for each collective.
class CollectiveClock {
 public:
  void begin(Time now) {
    begun_.fetch_add(1, std::memory_order_relaxed);
    change(1, now);
  }
  void end(Time now) { change(-1, now); }

  uint64_t begun() const { return begun_.load(std::memory_order_relaxed); }
  Duration under_way(Time now) const {
    const uint64_t state = state_.load(std::memory_order_relaxed);
    const auto total = static_cast<int64_t>(state + (is_running(state) ? stamp(now) : 0));
    return std::max<int64_t>(total >> kCountBits, 0) * 1us;
  }

 private:
  // One word, so that no reader sees half of a change. Its low bits count the collectives under
  // way. The rest are the total in microseconds, less the time of starting while the clock runs.
  static constexpr int kCountBits = 16;
  static constexpr uint64_t kCountMask = (1U << kCountBits) - 1;

  static bool is_running(uint64_t state) { return static_cast<int16_t>(state) > 0; }
  static uint64_t stamp(Time now) {
    return static_cast<uint64_t>(now.time_since_epoch() / 1us) << kCountBits;
  }

  void change(int step, Time now) {
    uint64_t state = state_.load(std::memory_order_relaxed);
    uint64_t next = 0;
    do {
      next = (state & ~kCountMask) | ((state + step) & kCountMask);
      if (is_running(state)) next += stamp(now);
      if (is_running(next)) next -= stamp(now);
    } while (!state_.compare_exchange_weak(state, next, std::memory_order_relaxed));
  }

  std::atomic<uint64_t> state_{0};
  std::atomic<uint64_t> begun_{0};
};

}  // namespace sumbox
