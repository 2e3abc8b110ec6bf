#pragma once

#include <algorithm>
#include <functional>
#include <random>
#include <vector>

#include "base/units.hpp"

namespace sumbox::sim {

// The standard distributions differ between libraries; these do not, so a seed replays anywhere.
class Random {
 public:
  explicit Random(uint64_t seed) : bits_(seed) {}

  uint64_t operator()() { return bits_(); }
  std::mt19937_64& bits() { return bits_; }
  uint64_t between(uint64_t least, uint64_t most) { return least + bits_() % (most - least + 1); }
  double fraction() { return static_cast<double>(bits_() >> 11) * 0x1p-53; }
  bool chance(double probability) { return probability > 0 && fraction() < probability; }
  Duration up_to(Duration most) { return Duration(between(0, most.count())); }
  template <class T>
  T pick(std::initializer_list<T> choices) {
    return choices.begin()[between(0, choices.size() - 1)];
  }

 private:
  std::mt19937_64 bits_;
};

// Virtual time: it jumps from one event to the next.
class Scheduler {
 public:
  static constexpr Time kStart = Time(1h);

  Time now() const { return now_; }
  Duration elapsed() const { return now_ - kStart; }

  // Events at the same time run in the order in which they were added.
  void at(Time time, std::function<void()> event) {
    events_.push_back({std::max(time, now_), added_++, std::move(event)});
    std::push_heap(events_.begin(), events_.end(), is_later);
  }
  void after(Duration delay, std::function<void()> event) { at(now_ + delay, std::move(event)); }

  bool run_next() {
    if (events_.empty()) return false;
    std::pop_heap(events_.begin(), events_.end(), is_later);
    const Entry next = std::move(events_.back());
    events_.pop_back();
    now_ = next.time;
    next.event();
    return true;
  }

 private:
  struct Entry {
    Time time;
    uint64_t order;
    std::function<void()> event;
  };
  static bool is_later(const Entry& a, const Entry& b) {
    return a.time != b.time ? a.time > b.time : a.order > b.order;
  }

  Time now_ = kStart;
  uint64_t added_ = 0;
  std::vector<Entry> events_;
};

// Calls its function by the earliest time that has been asked for.
class Alarm {
 public:
  Alarm(Scheduler& scheduler, std::function<void()> ring)
      : scheduler_(scheduler), ring_(std::move(ring)) {}

  void by(Time time) {
    if (time >= due_) return;
    due_ = time;
    scheduler_.at(time, [this, time] {
      if (time != due_) return;
      due_ = kNever;
      ring_();
    });
  }

 private:
  Scheduler& scheduler_;
  std::function<void()> ring_;
  Time due_ = kNever;
};

}  // namespace sumbox::sim
