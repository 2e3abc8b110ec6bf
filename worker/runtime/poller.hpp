#pragma once

#include <array>
#include <cstdint>

#include "base/units.hpp"
#include "net/host/descriptor.hpp"
#include "worker/core/io/io.hpp"
#include "worker/runtime/alarm.hpp"

namespace sumbox {

// One group's sockets and its timer, as one descriptor that is readable when it has work.
class Poller {
 public:
  struct Source {
    LinkId link;
    uint32_t bits = 0;  // which of the link's sockets; none for what only brings a turn
  };

  struct Ready {
    bool timer = false;
    uint32_t count = 0;
    std::array<Source, 32> sources;  // with each link once

    bool any() const { return timer || count > 0; }
  };

  Poller();

  void watch(int descriptor, Source source) const;
  // For an eventfd that others watch too, so that none may read it.
  void watch_writes(int descriptor) const;
  void ignore(int descriptor) const;

  // Returns the sources that are ready, or none by `until`. This alone needs no lock.
  Ready wait(Time until) const;

  Alarm& timer() { return timer_; }
  int descriptor() const { return epoll_.get(); }

 private:
  Descriptor epoll_;
  Alarm timer_;
};

inline Time clock_now() { return std::chrono::steady_clock::now(); }

}  // namespace sumbox
