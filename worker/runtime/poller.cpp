#include "worker/runtime/poller.hpp"

#include <sys/epoll.h>

#include <algorithm>
#include <array>

#include "worker/runtime/error.hpp"

namespace sumbox {
namespace {

constexpr size_t kTimersBox = kMaxBoxes;

}  // namespace

Poller::Poller() : epoll_(epoll_create1(EPOLL_CLOEXEC)) {
  if (!epoll_) throw_system_error("watch a group's sockets");
  for_box(kTimersBox).watch(timer_.descriptor(), 0);
}

void Poller::Watcher::watch(int descriptor, uint32_t source) const {
  epoll_event event{.events = EPOLLIN, .data = {.u64 = box << 32 | source}};
  if (epoll_ctl(epoll, EPOLL_CTL_ADD, descriptor, &event) != 0)
    throw_system_error("watch a socket");
}

void Poller::Watcher::ignore(int descriptor) const {
  epoll_ctl(epoll, EPOLL_CTL_DEL, descriptor, nullptr);
}

Poller::Ready Poller::wait(Time until) const {
  int timeout_ms = -1;
  if (until != kNever) {
    const auto left = std::chrono::ceil<std::chrono::milliseconds>(until - clock_now());
    timeout_ms = static_cast<int>(std::clamp<int64_t>(left.count(), 0, INT32_MAX));
  }
  std::array<epoll_event, 32> events{};
  const int count = epoll_wait(epoll_.get(), events.data(), events.size(), timeout_ms);
  Ready ready;
  for (int i = 0; i < count; ++i) {
    const size_t box = events[i].data.u64 >> 32;
    if (box == kTimersBox) {
      ready.timer = true;
    } else {
      ready.of_box[box] |= static_cast<uint32_t>(events[i].data.u64);
    }
  }
  return ready;
}

}  // namespace sumbox
