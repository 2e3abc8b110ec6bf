#include "worker/runtime/progress_thread.hpp"

#include <sys/epoll.h>

#include <array>
#include <utility>

#include "worker/runtime/background_thread.hpp"
#include "worker/runtime/error.hpp"
#include "worker/runtime/fork_guard.hpp"

namespace sumbox {

ProgressThread& ProgressThread::instance() {
  static ProgressThread* current = nullptr;
  static uint64_t generation = 0;
  const auto lock = hold_off_fork();
  if (current == nullptr || generation != fork_generation()) {
    current = new ProgressThread;
    generation = fork_generation();
  }
  return *current;
}

ProgressThread::ProgressThread() : epoll_(epoll_create1(EPOLL_CLOEXEC)) {
  if (!epoll_) throw_system_error("start the progress thread");
  add(alarm_.descriptor(), [this] { on_alarm(); });
  start_background_thread("sumbox", [this] { run(); });
}

void ProgressThread::add(int descriptor, std::function<void()> serve) {
  const std::lock_guard lock(mutex_);
  epoll_event event{.events = EPOLLIN, .data = {.fd = descriptor}};
  if (epoll_ctl(epoll_.get(), EPOLL_CTL_ADD, descriptor, &event) != 0)
    throw_system_error("watch a group");
  served_[descriptor] = std::move(serve);
}

void ProgressThread::remove(int descriptor) {
  epoll_ctl(epoll_.get(), EPOLL_CTL_DEL, descriptor, nullptr);
  const std::lock_guard lock(mutex_);
  served_.erase(descriptor);
  cancel_timer(descriptor);
}

void ProgressThread::mute(int descriptor, bool muted) {
  epoll_event event{.events = muted ? 0U : EPOLLIN, .data = {.fd = descriptor}};
  epoll_ctl(epoll_.get(), EPOLL_CTL_MOD, descriptor, &event);
}

void ProgressThread::serve_by(int descriptor, Time deadline) {
  const std::lock_guard lock(alarm_mutex_);
  due_.insert(descriptor);
  alarm_.ring_by(deadline);
}

void ProgressThread::cancel_timer(int descriptor) {
  const std::lock_guard lock(alarm_mutex_);
  due_.erase(descriptor);
}

void ProgressThread::run() {
  std::array<epoll_event, 64> events{};
  for (;;) {
    const int count = epoll_wait(epoll_.get(), events.data(), events.size(), -1);
    for (int i = 0; i < count; ++i) {
      const std::lock_guard lock(mutex_);
      serve(events[i].data.fd);
    }
  }
}

void ProgressThread::serve(int descriptor) {
  if (const auto found = served_.find(descriptor); found != served_.end()) found->second();
}

void ProgressThread::on_alarm() {
  std::unique_lock lock(alarm_mutex_);
  alarm_.clear();
  const std::set<int> due = std::exchange(due_, {});
  lock.unlock();
  for (const int descriptor : due) serve(descriptor);
}

}  // namespace sumbox
