#pragma once

#include <algorithm>
#include <atomic>

#include "protocol/plan.hpp"

namespace sumbox {

// Holds a group to its rate, across all lanes. Ranks send only as results come back, so delaying
// results needs nothing of a rank's goodwill.
class Pacer {
 public:
  // For the control thread. Lanes may see the fields change one by one.
  void set(const Pace& pace) {
    rate_.store(pace.rate, std::memory_order_relaxed);
    spacing_ns_.store(pace.spacing_ns, std::memory_order_relaxed);
    max_in_flight_.store(pace.max_in_flight, std::memory_order_relaxed);
  }
  uint32_t spacing_ns() const { return spacing_ns_.load(std::memory_order_relaxed); }
  uint16_t max_in_flight() const { return max_in_flight_.load(std::memory_order_relaxed); }

  // When all that has been charged is paid off, and the next result may go.
  Time due() const { return due_.load(std::memory_order_relaxed); }
  // Re-sends go at once, but only on so much credit: asking again and again buys nothing.
  bool allows_resend(Time now) const { return due() < now + kCredit; }

  void charge(uint64_t bytes, Time now) {
    const Rate rate = rate_.load(std::memory_order_relaxed);
    if (rate.is_unlimited()) return;
    const Duration cost = rate.time_for(bytes);
    Time due = this->due();
    while (!due_.compare_exchange_weak(due, std::max(due, now - kSavings) + cost,
                                       std::memory_order_relaxed)) {
    }
  }

 private:
  static constexpr Duration kSavings = 1ms;  // what a core that overslept may make up for
  static constexpr Duration kCredit = 20ms;

  std::atomic<Rate> rate_{Rate::unlimited()};
  std::atomic<uint32_t> spacing_ns_{0};
  std::atomic<uint16_t> max_in_flight_{1};
  alignas(64) std::atomic<Time> due_{Time{}};
};

}  // namespace sumbox
