#pragma once

#include <atomic>

#include "dataplane/lane/bucket.hpp"
#include "dataplane/plan.hpp"

namespace sumbox {

// Holds a group to its rate and its tenant to its max, across all lanes. Ranks send only as results
// come back, so delaying results works whatever a rank does.
class Pacer {
 public:
  // For the control thread, before the group starts and at any time after. Lanes may see the fields
  // change one by one. `ceiling` is shared by the tenant's groups, and must outlive them.
  void set(const Pace& pace, Bucket& ceiling) {
    own_.set_rate(pace.rate);
    resends_.set_rate(pace.rate);
    ceiling.set_rate(pace.tenant_max);
    ceiling_.store(&ceiling, std::memory_order_relaxed);
    ceiling_credit_.store(pace.is_light ? kCredit : 0ms, std::memory_order_relaxed);
    spacing_ns_.store(pace.spacing_ns, std::memory_order_relaxed);
    max_in_flight_.store(pace.max_in_flight, std::memory_order_relaxed);
    max_window_.store(pace.max_window, std::memory_order_relaxed);
  }
  uint32_t spacing_ns() const { return spacing_ns_.load(std::memory_order_relaxed); }
  uint16_t max_in_flight() const { return max_in_flight_.load(std::memory_order_relaxed); }
  uint16_t max_window() const { return max_window_.load(std::memory_order_relaxed); }

  // When the next result may go.
  Time due() const {
    return std::max(own_.due(), ceiling().due() - ceiling_credit_.load(std::memory_order_relaxed));
  }
  void charge(uint64_t bytes, Time now) {
    own_.charge(bytes, now);
    ceiling().charge(bytes, now);
  }

  // A re-send goes at once, however long the next result must wait, and is charged like one. But
  // re-sends alone never pass the rate, so asking again and again buys nothing.
  bool allows_resend(Time now) const { return resends_.due() < now + kCredit; }
  void note_resent(uint64_t bytes, Time now) { resends_.charge(bytes, now); }

 private:
  // Also how far a light group may overdraw the ceiling, so as not to wait behind its tenant's
  // bulk.
  static constexpr Duration kCredit = 20ms;

  Bucket& ceiling() const { return *ceiling_.load(std::memory_order_relaxed); }

  std::atomic<Bucket*> ceiling_{nullptr};
  std::atomic<Duration> ceiling_credit_{0ms};
  std::atomic<uint32_t> spacing_ns_{0};
  std::atomic<uint16_t> max_in_flight_{1};
  std::atomic<uint16_t> max_window_{Shape::kMaxWindow};
  Bucket own_;
  Bucket resends_;
};

}  // namespace sumbox
