#include "dataplane/runtime/core.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <sstream>
#include <utility>

#include "net/drivers/ports.hpp"
#include "net/host/sysfs.hpp"
#include "protocol/limits.hpp"

namespace sumbox {
namespace {

constexpr Duration kLoadInterval = 1s;

}  // namespace

Core::Core(size_t index, Waiting waiting, Doorbell& doorbell, LaneRunner::All runners)
    : index_(index), waiting_(waiting), doorbell_(doorbell), runners_(runners) {
  doorbell_.reserve(runners.size() * kMaxPorts);
  own_.reserve(runners.size());
  own_.push_back(runners[index].get());
  watch_queues();
}

void Core::run(All cores, Scheduler& scheduler, const std::stop_token& stop) {
  thread_ = gettid();
  const std::stop_callback wake_on_stop(stop, [this] { doorbell_.ring(); });
  while (!stop.stop_requested()) {
    rounds_.add();
    adopt_lanes();
    now_ = std::chrono::steady_clock::now();
    const bool worked = give_turns();
    measure_load();
    if (waiting_ == Waiting::poll) continue;
    scheduler.review_if_due(runners_, now_);
    release_lanes(cores);
    if (!worked) wait();
  }
}

Duration Core::starved() const {
  std::istringstream times(
      sysfs::text_of(fmt::format("/proc/self/task/{}/schedstat", thread_.load())));
  int64_t running_ns = 0;
  int64_t runnable_ns = 0;
  times >> running_ns >> runnable_ns;
  return Duration(runnable_ns);
}

bool Core::give_turns() {
  bool worked = false;
  for (LaneRunner* runner : own_) {
    const bool had_work = runner->turn(runners_, now_);
    const Time began = std::exchange(now_, std::chrono::steady_clock::now());
    if (!had_work) continue;
    runner->count_busy(now_ - began);
    busy_ns_.add((now_ - began).count());
    idle_.worked(began, now_);
    worked = true;
  }
  return worked;
}

void Core::adopt_lanes() {
  if (arriving_.load(std::memory_order_relaxed) == 0) return;
  for (uint64_t lanes = arriving_.exchange(0, std::memory_order_acquire); lanes != 0;
       lanes &= lanes - 1) {
    own_.push_back(runners_[std::countr_zero(lanes)].get());
    moves_.add();
  }
  watch_queues();
}

// Only a lane's own core gives it away, and only between turns, so no two threads ever share one.
void Core::release_lanes(All cores) {
  const size_t released = std::erase_if(own_, [this, cores](LaneRunner* runner) {
    const size_t core = runner->wanted_core();
    if (core == index_) return false;
    runner->leave_for(core);
    cores[core]->arriving_.fetch_or(uint64_t{1} << runner->index(), std::memory_order_release);
    cores[core]->doorbell_.ring();
    return true;
  });
  if (released == 0) return;
  empty_thread_caches();
  watch_queues();
}

void Core::watch_queues() {
  doorbell_.unwatch_all();
  must_poll_ = false;
  for (const LaneRunner* runner : own_) {
    for (const int descriptor : runner->descriptors()) {
      must_poll_ |= descriptor < 0;
      if (descriptor >= 0) doorbell_.watch(descriptor);
    }
  }
}

void Core::measure_load() {
  if (now_ - load_measured_ < kLoadInterval) return;
  const Duration worked = busy() - std::exchange(busy_when_measured_, busy());
  const Duration elapsed = now_ - std::exchange(load_measured_, now_);
  load_.store(seconds(worked) / seconds(elapsed), std::memory_order_relaxed);
}

void Core::wait() {
  if (waiting_ == Waiting::spin_then_sleep && idle_.may_spin(now_)) return;
  for (const LaneRunner* runner : own_) {
    if (idle_.may_yield(runner->last_small_collective(), now_)) return idle_.yield();
  }
  Time until = now_ + (own_.empty() ? kLoadInterval : kLongestQueueSleep);
  if (must_poll_) {
    until = now_ + idle_.nap(now_, std::ranges::any_of(own_, &LaneRunner::has_groups));
  }
  for (const LaneRunner* runner : own_) until = std::min(until, runner->deadline());
  doorbell_.sleep_for(std::max(until - now_, IdleWait::kShortestNap));
}

}  // namespace sumbox
