#pragma once

#include <atomic>
#include <condition_variable>
#include <exception>
#include <mutex>
#include <thread>
#include <vector>

#include "base/parallel.hpp"

namespace sumbox {

// The threads that help with a group's passes over its bytes. They start when a pass is first large
// enough to share, and sleep whenever the group's own thread keeps up.
//
// That thread takes every part that no helper has begun, so it never waits for one to wake or
// start.
class ThreadPool {
 public:
  // `threads` counts the caller's, and is at most 32.
  explicit ThreadPool(size_t threads) : threads_(threads) {}
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;
  ~ThreadPool();

  // For one thread at a time.
  Parallel parallel() { return {threads_, std::bind_front(&ThreadPool::run, this)}; }

 private:
  void run(size_t parts, const Parallel::Part& part);
  void start_helpers();
  void help(size_t own_part);
  void take_parts(size_t own_part);

  const size_t threads_;
  std::vector<std::jthread> helpers_;
  bool has_started_ = false;

  std::mutex mutex_;
  std::condition_variable woken_;
  bool is_ending_ = false;
  std::atomic<uint32_t> sleepers_ = 0;

  const Parallel::Part* part_ = nullptr;
  std::exception_ptr error_;           // of a part, for the caller
  std::atomic<uint32_t> untaken_ = 0;  // a bit for each part
  std::atomic<size_t> unfinished_ = 0;
};

}  // namespace sumbox
