#pragma once

#include <poll.h>

#include <atomic>
#include <vector>

#include "base/units.hpp"
#include "net/host/descriptor.hpp"

namespace sumbox {

// Lets a core sleep, and others wake it. Ringing costs a system call only if it is asleep.
class alignas(64) Doorbell {
 public:
  Doorbell();

  // The sleeper also wakes when this becomes readable.
  void watch(int descriptor) { watched_.push_back({.fd = descriptor, .events = POLLIN}); }
  void unwatch_all() { watched_.resize(1); }
  // So that watching this many allocates nothing.
  void reserve(size_t descriptors) { watched_.reserve(1 + descriptors); }
  // Returns at once if it has been rung since the last call.
  void sleep_for(Duration duration);
  void ring();

 private:
  enum class State : uint8_t { awake, asleep, rung };

  Descriptor event_;
  std::vector<pollfd> watched_;  // the event first
  std::atomic<State> state_{State::awake};
};

}  // namespace sumbox
