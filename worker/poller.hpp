#pragma once

#include <cstdint>

#include "base/units.hpp"
#include "net/descriptor.hpp"

namespace sumbox {

// One group's sockets and its timer, as one descriptor that is readable when it has work.
class Poller {
 public:
  // Each source is a bit, and each further path has the next.
  enum Source : uint32_t { kTimer = 1, kControl = 2, kMulticast = 4, kFirstPath = 8 };

  Poller();

  void watch(int descriptor, uint32_t source);
  void ignore(int descriptor);

  // Returns the sources that are ready, or none by `until`. This alone needs no lock.
  uint32_t wait(Time until) const;

  // The timer is only ever moved earlier: a needless turn costs less than setting it each time.
  void wake_by(Time deadline);
  void clear_timer();

  int descriptor() const { return epoll_.get(); }

 private:
  Descriptor epoll_;
  Descriptor timer_;
  Time timer_due_ = kNever;
};

inline Time clock_now() { return std::chrono::steady_clock::now(); }

}  // namespace sumbox
