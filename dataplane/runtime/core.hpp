#pragma once

#include <sys/types.h>

#include <stop_token>

#include "base/idle_wait.hpp"
#include "dataplane/runtime/scheduler.hpp"
#include "protocol/limits.hpp"

namespace sumbox {

// The loop of one thread: it gives each of its lanes a turn, hands on those that are wanted
// elsewhere, and waits when none has work.
class Core {
 public:
  using All = std::span<const std::unique_ptr<Core>>;

  enum class Waiting : uint8_t {
    sleep,            // on a CPU that others may need
    spin_then_sleep,  // on its own CPU
    poll,             // never sleeps, and keeps its one lane
  };

  Core(size_t index, Waiting waiting, Doorbell& doorbell, LaneRunner::All runners);

  void run(All cores, Scheduler& scheduler, const std::stop_token& stop);

  // For any thread.
  Duration busy() const { return Duration(busy_ns_.get()); }
  Duration starved() const;  // ready to run without a CPU; zero where the kernel does not count it
  double load() const { return load_.load(std::memory_order_relaxed); }
  uint64_t moves() const { return moves_.get(); }
  uint64_t rounds() const { return rounds_.get(); }  // of its loop, with or without work

 private:
  bool give_turns();
  void adopt_lanes();
  void release_lanes(All cores);
  void watch_queues();
  void measure_load();
  void wait();

  size_t index_;
  Waiting waiting_;
  Doorbell& doorbell_;
  LaneRunner::All runners_;
  std::vector<LaneRunner*> own_;
  bool must_poll_ = false;  // some queue cannot wake a sleeper
  Time now_ = std::chrono::steady_clock::now();
  IdleWait idle_{300us, now_};

  std::atomic<pid_t> thread_{0};
  Counter busy_ns_;
  Counter moves_;
  Counter rounds_;
  std::atomic<double> load_{0};
  Time load_measured_ = now_;
  Duration busy_when_measured_{};

  static_assert(kMaxLanes <= 64);
  alignas(64) std::atomic<uint64_t> arriving_{0};  // a bit for each lane that a core has handed on
};

}  // namespace sumbox
