#pragma once

#include <poll.h>
#include <sys/eventfd.h>

#include <atomic>
#include <vector>

#include "base/setup_error.hpp"
#include "base/units.hpp"
#include "net/host/descriptor.hpp"

namespace sumbox {

// Lets a core sleep, and others wake it. Ringing costs a system call only if it is asleep.
class alignas(64) Doorbell {
 public:
  Doorbell() {
    if (!event_) throw SetupError("out of file descriptors: raise the limit with ulimit -n");
    watch(event_.get());
  }

  // The sleeper also wakes when this becomes readable.
  void watch(int descriptor) { watched_.push_back({.fd = descriptor, .events = POLLIN}); }
  void unwatch_all() { watched_.resize(1); }
  // So that watching this many allocates nothing.
  void reserve(size_t descriptors) { watched_.reserve(1 + descriptors); }

  // Returns at once if it has been rung since the last call.
  void sleep_for(Duration duration) {
    if (state_.exchange(State::asleep) != State::rung) {
      const timespec timeout{.tv_sec = duration / 1s, .tv_nsec = (duration % 1s).count()};
      ppoll(watched_.data(), watched_.size(), &timeout, nullptr);
      eventfd_t rings = 0;
      if (watched_.front().revents != 0) eventfd_read(event_.get(), &rings);
    }
    state_.exchange(State::awake);  // an exchange, so as to see all that came before the last ring
  }

  void ring() {
    if (state_.exchange(State::rung) == State::asleep) eventfd_write(event_.get(), 1);
  }

 private:
  enum class State : uint8_t { awake, asleep, rung };

  Descriptor event_{eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)};
  std::vector<pollfd> watched_;  // the event first
  std::atomic<State> state_{State::awake};
};

}  // namespace sumbox
