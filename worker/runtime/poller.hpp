#pragma once

#include <array>
#include <cstdint>

#include "base/units.hpp"
#include "net/host/descriptor.hpp"
#include "protocol/messages.hpp"
#include "worker/runtime/alarm.hpp"

namespace sumbox {

// One group's sockets and its timer, as one descriptor that is readable when it has work.
class Poller {
 public:
  // Each of a box's sources is a bit, and each further path has the next.
  enum Source : uint32_t { kControl = 1, kMulticast = 2, kFirstPath = 4 };

  struct Ready {
    bool timer = false;
    std::array<uint32_t, kMaxBoxes> of_box{};

    bool operator==(const Ready&) const = default;
  };

  // For the sockets that lead to one box.
  struct Watcher {
    int epoll;
    size_t box;

    void watch(int descriptor, uint32_t source) const;
    void ignore(int descriptor) const;
  };

  Poller();

  Watcher for_box(size_t box) const { return {epoll_.get(), box}; }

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
