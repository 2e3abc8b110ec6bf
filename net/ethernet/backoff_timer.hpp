#pragma once

#include <algorithm>

#include "base/units.hpp"

namespace sumbox::ethernet {

// Fires at once and then ever more rarely, since the first few frames may be lost.
class BackoffTimer {
 public:
  bool fires(Time now, Duration first_wait, Duration longest_wait) {
    if (now < last_ + wait_) return false;
    last_ = now;
    wait_ = std::clamp(2 * wait_, first_wait, longest_wait);
    return true;
  }

 private:
  Time last_ = Time::min();
  Duration wait_{0};
};

}  // namespace sumbox::ethernet
