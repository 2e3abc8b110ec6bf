#pragma once

#include <algorithm>
#include <atomic>

#include "base/units.hpp"

namespace sumbox {

// A token bucket that any number of threads charge without a lock. It is kept as one time: when all
// that has been charged will be paid off.
class alignas(64) Bucket {
 public:
  Time due() const { return due_.load(std::memory_order_relaxed); }

  void charge(uint64_t bytes, Time now) {
    const Rate rate = rate_.load(std::memory_order_relaxed);
    if (rate.is_unlimited()) return;
    const Duration cost = cost_of(bytes, rate);
    charged_at_.store(now, std::memory_order_relaxed);
    debt_rate_.store(rate, std::memory_order_relaxed);
    update(
        [&](Time due) { return std::min(std::max(due, now - kSavings) + cost, now + kMostDebt); });
  }

  // For one thread. A higher rate applies to the debt too, or a group that has been all but stopped
  // would stay so for minutes. It must be higher than the debt's own, or a rate that wavers would
  // shrink the same debt at every rise.
  void set_rate(Rate rate) {
    rate_.store(rate, std::memory_order_relaxed);
    const Rate before = debt_rate_.load(std::memory_order_relaxed);
    if (rate <= before) return;
    debt_rate_.store(rate, std::memory_order_relaxed);
    const double scale =
        static_cast<double>(before.bits_per_second) / static_cast<double>(rate.bits_per_second);
    const Time since = charged_at_.load(std::memory_order_relaxed);
    update([&](Time due) {
      return std::min(due, since + std::chrono::duration_cast<Duration>((due - since) * scale));
    });
  }

 private:
  static constexpr Duration kSavings = 1ms;   // what a core that overslept may make up for
  static constexpr Duration kMostDebt = 24h;  // so that no flood makes the time overflow

  // On fast links a chunk costs a few nanoseconds, so the fraction is carried to the next charge.
  // Threads that race here miscount by less than one.
  Duration cost_of(uint64_t bytes, Rate rate) {
    const double exact =
        8e9 * static_cast<double>(bytes) / static_cast<double>(rate.bits_per_second) +
        carried_ns_.load(std::memory_order_relaxed);
    const auto whole = static_cast<int64_t>(exact);
    carried_ns_.store(exact - static_cast<double>(whole), std::memory_order_relaxed);
    return Duration(whole);
  }

  void update(const auto& next) {
    Time due = this->due();
    while (!due_.compare_exchange_weak(due, next(due), std::memory_order_relaxed)) {
    }
  }

  std::atomic<Rate> rate_{Rate::unlimited()};
  std::atomic<Rate> debt_rate_{Rate::unlimited()};  // at which the debt is being paid off
  std::atomic<Time> due_{Time{}};
  std::atomic<Time> charged_at_{Time{}};
  std::atomic<double> carried_ns_{0};
};

}  // namespace sumbox
