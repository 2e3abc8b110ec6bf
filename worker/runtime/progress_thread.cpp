#include "worker/runtime/progress_thread.hpp"

#include <sys/epoll.h>

#include <array>

#include "worker/runtime/background_thread.hpp"
#include "worker/runtime/error.hpp"
#include "worker/runtime/fork_guard.hpp"
#include "worker/runtime/poller.hpp"

namespace sumbox {
namespace {

thread_local bool is_progress_thread = false;

}  // namespace

void ProgressThread::Task::run_by(Time deadline) {
  const std::lock_guard lock(thread_.schedule_mutex_);
  if (is_stopped_ || deadline >= due_) return;
  unschedule();
  thread_.schedule_.emplace(deadline, this);
  due_ = deadline;
  // The thread itself looks at the schedule before it sleeps.
  if (!is_progress_thread) thread_.alarm_.ring_by(deadline);
}

void ProgressThread::Task::cancel() {
  const std::lock_guard lock(thread_.schedule_mutex_);
  unschedule();
}

void ProgressThread::Task::stop() {
  const std::lock_guard not_running(thread_.mutex_);
  const std::lock_guard lock(thread_.schedule_mutex_);
  is_stopped_ = true;
  unschedule();
}

void ProgressThread::Task::unschedule() {
  if (due_ != kNever) thread_.schedule_.erase({std::exchange(due_, kNever), this});
}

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
  add(alarm_.descriptor(), [this] {
    const std::lock_guard lock(schedule_mutex_);
    alarm_.clear();
  });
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
}

void ProgressThread::mute(int descriptor, bool muted) {
  epoll_event event{.events = muted ? 0U : EPOLLIN, .data = {.fd = descriptor}};
  epoll_ctl(epoll_.get(), EPOLL_CTL_MOD, descriptor, &event);
}

void ProgressThread::run() {
  is_progress_thread = true;
  std::array<epoll_event, 64> events{};
  for (;;) {
    const int count = epoll_wait(epoll_.get(), events.data(), events.size(), set_alarm() ? -1 : 0);
    for (int i = 0; i < count; ++i) {
      const std::lock_guard lock(mutex_);
      const auto found = served_.find(events[i].data.fd);
      if (found != served_.end()) found->second();
    }
    // A task that asks to run again at once is due after this time, so the sockets come first.
    const Time now = clock_now();
    while (run_task_due_by(now)) {
    }
  }
}

bool ProgressThread::set_alarm() {
  const std::lock_guard lock(schedule_mutex_);
  if (schedule_.empty()) return true;
  const Time due = schedule_.begin()->first;
  if (due <= clock_now()) return false;
  alarm_.ring_by(due);
  return true;
}

bool ProgressThread::run_task_due_by(Time now) {
  const std::lock_guard running(mutex_);
  std::unique_lock lock(schedule_mutex_);
  if (schedule_.empty() || schedule_.begin()->first >= now) return false;
  Task& task = *schedule_.begin()->second;
  task.unschedule();
  lock.unlock();
  task.run_();
  return true;
}

}  // namespace sumbox
