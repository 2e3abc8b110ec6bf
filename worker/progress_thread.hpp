#pragma once

#include <functional>
#include <mutex>
#include <unordered_map>

#include "net/descriptor.hpp"

namespace sumbox {

// The process's one background thread. It keeps every group going, heartbeats included, while the
// callers compute.
class ProgressThread {
 public:
  // Started on first use, and again in a forked child. It runs until the process ends.
  static ProgressThread& instance();

  // Calls `serve` whenever the descriptor is readable.
  void add(int descriptor, std::function<void()> serve);
  // When this returns, `serve` is not running and will not run again.
  void remove(int descriptor);
  // While muted, the descriptor does not wake the thread: a waiting caller is serving it.
  void mute(int descriptor, bool muted);

 private:
  ProgressThread();
  [[noreturn]] void run();

  Descriptor epoll_;
  std::mutex mutex_;  // held while serving
  std::unordered_map<int, std::function<void()>> served_;
};

}  // namespace sumbox
