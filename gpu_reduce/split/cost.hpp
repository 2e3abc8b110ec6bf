// One engine's roofline: a batch takes a fixed time, and then its bytes over a bandwidth.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>

namespace sumbox {

// A small step of an estimate towards what was seen. No one sight moves it by more than a quarter.
inline double relative_step(double predicted_seconds, double error_seconds) {
  return std::clamp(error_seconds / predicted_seconds / 32, -0.25, 0.25);
}

// For what a thread timed itself. One that was descheduled sees any time at all, so it is believed
// only up to twice the prediction.
inline double believed_error(double predicted_seconds, double seen_seconds) {
  return std::min(seen_seconds - predicted_seconds, predicted_seconds);
}

struct Cost {
  double fixed_seconds = 0;     // above zero
  double bytes_per_second = 0;  // of input; above zero

  double transfer_seconds(uint64_t bytes) const {
    return static_cast<double>(bytes) / bytes_per_second;
  }
  double seconds_for(uint64_t bytes) const { return fixed_seconds + transfer_seconds(bytes); }

  // After a batch that took `error_seconds` longer than predicted. Each term takes the blame for
  // its share of the time, so small batches correct the fixed cost and large ones the bandwidth.
  // `fixed_paid` is the part of the fixed cost that did not hide behind an earlier batch.
  Cost corrected(uint64_t bytes, double fixed_paid, double error_seconds) const {
    const double predicted = fixed_paid + transfer_seconds(bytes);
    if (predicted <= 0) return *this;
    const double step = relative_step(predicted, error_seconds);
    const double fixed_share = fixed_paid / predicted;
    constexpr double kLeastFixedSeconds = 1e-9;
    return {std::max(fixed_seconds * (1 + step * fixed_share), kLeastFixedSeconds),
            bytes_per_second / (1 + step * (1 - fixed_share))};
  }
};

// A Cost that any thread may read or write. Of two corrections at once one is lost, harmlessly.
class SharedCost {
 public:
  explicit SharedCost(const Cost& cost) { set(cost); }

  Cost get() const {
    return {fixed_seconds_.load(std::memory_order_relaxed),
            bytes_per_second_.load(std::memory_order_relaxed)};
  }
  void set(const Cost& cost) {
    fixed_seconds_.store(cost.fixed_seconds, std::memory_order_relaxed);
    bytes_per_second_.store(cost.bytes_per_second, std::memory_order_relaxed);
  }

 private:
  std::atomic<double> fixed_seconds_;
  std::atomic<double> bytes_per_second_;
};

}  // namespace sumbox
