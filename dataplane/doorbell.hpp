#pragma once

#include <poll.h>

#include <atomic>
#include <vector>

#include "base/units.hpp"
#include "net/descriptor.hpp"

namespace sumbox {

// Lets a core sleep, and others wake it. Ringing costs a system call only if it is asleep.
class Doorbell {
 public:
  Doorbell();

  // The sleeper also wakes when this becomes readable.
  void watch(int descriptor) { watched_.push_back({.fd = descriptor, .events = POLLIN}); }
  // Returns at once if it has been rung since the last call.
  void sleep_for(Duration duration);
  void ring();

 private:
  enum class State : uint8_t { awake, asleep, rung };

  Descriptor event_;
  std::vector<pollfd> watched_;
  std::atomic<State> state_{State::awake};
};

}  // namespace sumbox
