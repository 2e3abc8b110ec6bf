#include "worker/poller.hpp"

#include <sys/epoll.h>
#include <sys/timerfd.h>

#include <algorithm>
#include <array>

#include "worker/error.hpp"

namespace sumbox {

Poller::Poller()
    : epoll_(epoll_create1(EPOLL_CLOEXEC)),
      timer_(timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK)) {
  if (!epoll_ || !timer_) throw_system_error("make a group's timer");
  watch(timer_.get(), kTimer);
}

void Poller::watch(int descriptor, uint32_t source) {
  epoll_event event{.events = EPOLLIN, .data = {.u32 = source}};
  if (epoll_ctl(epoll_.get(), EPOLL_CTL_ADD, descriptor, &event) != 0)
    throw_system_error("watch a socket");
}

void Poller::ignore(int descriptor) { epoll_ctl(epoll_.get(), EPOLL_CTL_DEL, descriptor, nullptr); }

uint32_t Poller::wait(Time until) const {
  int timeout_ms = -1;
  if (until != kNever) {
    const auto left = std::chrono::ceil<std::chrono::milliseconds>(until - clock_now());
    timeout_ms = static_cast<int>(std::clamp<int64_t>(left.count(), 0, INT32_MAX));
  }
  std::array<epoll_event, 32> events{};
  const int count = epoll_wait(epoll_.get(), events.data(), events.size(), timeout_ms);
  uint32_t ready = 0;
  for (int i = 0; i < count; ++i) ready |= events[i].data.u32;
  return ready;
}

void Poller::wake_by(Time deadline) {
  if (deadline >= timer_due_) return;
  timer_due_ = deadline;
  const Duration when = std::max(deadline.time_since_epoch(), 1ns);  // zero would disarm it
  const itimerspec setting{.it_value = {.tv_sec = when / 1s, .tv_nsec = (when % 1s).count()}};
  timerfd_settime(timer_.get(), TFD_TIMER_ABSTIME, &setting, nullptr);
}

void Poller::clear_timer() {
  uint64_t expirations = 0;
  if (read(timer_.get(), &expirations, sizeof expirations) > 0) timer_due_ = kNever;
}

}  // namespace sumbox
