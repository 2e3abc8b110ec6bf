#pragma once

#include <functional>
#include <mutex>
#include <set>
#include <unordered_map>

#include "net/host/descriptor.hpp"
#include "worker/runtime/alarm.hpp"

namespace sumbox {

// The process's one background thread. It keeps every group going, heartbeats included, while the
// callers compute.
class ProgressThread {
 public:
  // Work for the thread at a given time. All tasks share one timer, so a task takes no descriptor.
  class Task {
   public:
    explicit Task(std::function<void()> run) : run_(std::move(run)) {}
    Task(const Task&) = delete;
    Task& operator=(const Task&) = delete;
    ~Task() { stop(); }

    // Has it run once, at this time or at an earlier one that was asked for before.
    void run_by(Time deadline);
    void cancel();
    // When this returns, it is not running and will never run again.
    void stop();

   private:
    friend class ProgressThread;

    void unschedule();

    ProgressThread& thread_ = instance();
    std::function<void()> run_;
    Time due_ = kNever;
    bool is_stopped_ = false;
  };

  // Started on first use, and again in a forked child. It runs until the process ends.
  static ProgressThread& instance();

  // `serve` is called while the descriptor is readable.
  void add(int descriptor, std::function<void()> serve);
  // When this returns, `serve` is not running and will not run again.
  void remove(int descriptor);
  // While muted, the descriptor does not wake the thread: a waiting caller is serving it.
  void mute(int descriptor, bool muted);

 private:
  ProgressThread();
  [[noreturn]] void run();
  // Returns whether the thread may sleep.
  bool set_alarm();
  bool run_task_due_by(Time now);

  Descriptor epoll_;
  std::mutex mutex_;  // held while serving, or running a task
  std::unordered_map<int, std::function<void()>> served_;

  std::mutex schedule_mutex_;  // no other lock is taken under it, so any lock's holder may schedule
  std::set<std::pair<Time, Task*>> schedule_;
  Alarm alarm_;
};

}  // namespace sumbox
