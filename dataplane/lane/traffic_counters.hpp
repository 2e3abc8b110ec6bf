#pragma once

#include <algorithm>
#include <utility>

#include "base/counter.hpp"
#include "dataplane/plan.hpp"

namespace sumbox {

// One lane's part of a group's Traffic, for the control thread to read.
class TrafficCounters {
 public:
  Counter charged_bytes;
  Counter in_bytes;
  Counter out_bytes;
  Counter delivered_bytes;

  // Call it whenever the answer may have changed.
  void note_whether_held(bool is_held, Time now) {
    const Time since = std::exchange(held_since_, is_held ? now : kNever);
    if (since < now) held_ns_.add((now - since).count());
  }

  void add_to(Traffic& total) const {
    total.charged_bytes += charged_bytes.get();
    total.in_bytes += in_bytes.get();
    total.out_bytes += out_bytes.get();
    total.delivered_bytes += delivered_bytes.get();
    total.held = std::max(total.held, Duration(held_ns_.get()));  // the lanes wait side by side
  }

 private:
  Counter held_ns_;
  Time held_since_ = kNever;
};

}  // namespace sumbox
