#pragma once

#include "base/units.hpp"
#include "net/host/descriptor.hpp"

namespace sumbox {

// A timer whose descriptor is readable from when it rings until it is cleared.
class Alarm {
 public:
  Alarm();

  // It is only ever moved earlier: ringing needlessly costs less than setting it each time.
  void ring_by(Time deadline);
  void clear();

  int descriptor() const { return timer_.get(); }

 private:
  Descriptor timer_;
  Time due_ = kNever;
};

}  // namespace sumbox
