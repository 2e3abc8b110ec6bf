#include "worker/runtime/thread_pool.hpp"

#include <fmt/core.h>
#include <pthread.h>

#include <bit>
#include <system_error>
#include <utility>

#include "worker/runtime/log.hpp"
#include "worker/runtime/signals_blocked.hpp"

namespace sumbox {
namespace {

// In a stream, one pass follows another sooner than this.
constexpr Duration kLongestPolling = 100us;

}  // namespace

ThreadPool::~ThreadPool() {
  std::unique_lock lock(mutex_);
  is_ending_ = true;
  lock.unlock();
  woken_.notify_all();
  helpers_.clear();
}

void ThreadPool::run(size_t parts, const Parallel::Part& part) {
  if (!std::exchange(has_started_, true)) start_helpers();
  part_ = &part;
  unfinished_ = parts;
  untaken_ = UINT32_MAX >> (32 - parts);
  if (sleepers_ + parts > threads_) {
    const std::lock_guard lock(mutex_);
    woken_.notify_all();
  }
  take_parts(0);
  while (unfinished_ > 0) std::this_thread::yield();
  if (error_) std::rethrow_exception(std::exchange(error_, {}));
}

void ThreadPool::start_helpers() try {
  const SignalsBlocked inherited_by_the_threads;
  while (helpers_.size() + 1 < threads_)
    helpers_.emplace_back(&ThreadPool::help, this, helpers_.size() + 1);
} catch (const std::system_error& error) {
  warn_once(fmt::format("carries on with {} of {} threads: {}: check ulimit -v and ulimit -u",
                        helpers_.size() + 1, threads_, error.code().message()));
}

void ThreadPool::help(size_t own_part) {
  pthread_setname_np(pthread_self(), "sumbox-helper");
  for (;;) {
    for (Time last_work = std::chrono::steady_clock::now(), now = last_work;
         now < last_work + kLongestPolling; now = std::chrono::steady_clock::now()) {
      if (untaken_ == 0) {
        std::this_thread::yield();
      } else {
        take_parts(own_part);
        last_work = std::chrono::steady_clock::now();
      }
    }
    std::unique_lock lock(mutex_);
    ++sleepers_;
    if (!is_ending_ && untaken_ == 0) woken_.wait(lock);
    --sleepers_;
    if (is_ending_) return;
  }
}

// Each prefers the same part of every pass, whose bytes its last pass has left in its own cache.
void ThreadPool::take_parts(size_t own_part) {
  while (const uint32_t untaken = untaken_) {
    const size_t part = (untaken >> own_part & 1) != 0 ? own_part : std::countr_zero(untaken);
    if ((untaken_.fetch_and(~(1U << part)) >> part & 1) == 0) continue;
    try {
      (*part_)(part);
    } catch (...) {
      const std::lock_guard lock(mutex_);
      error_ = std::current_exception();
    }
    --unfinished_;
  }
}

}  // namespace sumbox
