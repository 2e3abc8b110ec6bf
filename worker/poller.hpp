#pragma once

#include <atomic>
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

  // Until then wait() stays on the CPU: being put to sleep and woken takes longer than the answer.
  void spin_until(Time until) { spin_until_.store(until, std::memory_order_relaxed); }

  // The timer is only ever moved earlier: a needless turn costs less than setting it each time.
  void wake_by(Time deadline);
  void clear_timer();

  int descriptor() const { return epoll_.get(); }

 private:
  uint32_t collect(int timeout_ms) const;

  std::atomic<Time> spin_until_{Time{}};
  Descriptor epoll_;
  Descriptor timer_;
  Time timer_due_ = kNever;
};

inline Time clock_now() { return std::chrono::steady_clock::now(); }

}  // namespace sumbox
