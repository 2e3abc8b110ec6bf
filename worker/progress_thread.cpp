#include "worker/progress_thread.hpp"

#include <pthread.h>
#include <sys/epoll.h>

#include <array>

#include <thread>

#include "worker/error.hpp"
#include "worker/fork_guard.hpp"
#include "worker/signals_blocked.hpp"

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
  const SignalsBlocked inherited_by_the_thread;
  std::thread([this] { run(); }).detach();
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
}

void ProgressThread::mute(int descriptor, bool muted) {
  epoll_event event{.events = muted ? 0U : EPOLLIN, .data = {.fd = descriptor}};
  epoll_ctl(epoll_.get(), EPOLL_CTL_MOD, descriptor, &event);
}

void ProgressThread::run() {
  pthread_setname_np(pthread_self(), "sumbox");

  std::array<epoll_event, 64> events{};
  for (;;) {
    const int count = epoll_wait(epoll_.get(), events.data(), events.size(), -1);
    for (int i = 0; i < count; ++i) {
      const std::lock_guard lock(mutex_);
      const auto found = served_.find(events[i].data.fd);
      if (found != served_.end()) found->second();
    }
  }
}

}  // namespace sumbox
