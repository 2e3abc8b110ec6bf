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
  // Started on first use, and again in a forked child. It runs until the process ends.
  static ProgressThread& instance();

  // `serve` is called while the descriptor is readable.
  void add(int descriptor, std::function<void()> serve);
  // When this returns, `serve` is not running and will not run again.
  void remove(int descriptor);
  // While muted, the descriptor does not wake the thread: a waiting caller is serving it.
  void mute(int descriptor, bool muted);
  // Has it served once by that time, readable or not. It may be sooner, since all descriptors share
  // one timer and are served when it rings.
  void serve_by(int descriptor, Time deadline);
  void cancel_timer(int descriptor);

 private:
  ProgressThread();
  [[noreturn]] void run();
  void serve(int descriptor);
  void on_alarm();

  Descriptor epoll_;
  std::mutex mutex_;  // held while serving
  std::unordered_map<int, std::function<void()>> served_;

  std::mutex alarm_mutex_;  // no other lock is taken under it, so any lock's holder may take it
  std::set<int> due_;
  Alarm alarm_;
};

}  // namespace sumbox
