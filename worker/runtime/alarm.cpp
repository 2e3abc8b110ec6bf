#include "worker/runtime/alarm.hpp"

#include <sys/timerfd.h>

#include <algorithm>

#include "worker/runtime/error.hpp"

namespace sumbox {

Alarm::Alarm() : timer_(timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK)) {
  if (!timer_) throw_system_error("make a timer");
}

void Alarm::ring_by(Time deadline) {
  if (deadline >= due_) return;
  due_ = deadline;
  const Duration when = std::max(deadline.time_since_epoch(), 1ns);  // zero would disarm it
  const itimerspec setting{.it_value = {.tv_sec = when / 1s, .tv_nsec = (when % 1s).count()}};
  timerfd_settime(timer_.get(), TFD_TIMER_ABSTIME, &setting, nullptr);
}

void Alarm::clear() {
  uint64_t expirations = 0;
  if (read(timer_.get(), &expirations, sizeof expirations) > 0) due_ = kNever;
}

}  // namespace sumbox
