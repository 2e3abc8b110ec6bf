#pragma once

#include <utility>

#include "dataplane/runtime/lane_runner.hpp"
#include "dataplane/runtime/schedule.hpp"
#include "protocol/limits.hpp"

namespace sumbox {

// Reviews the schedule and asks lanes to move. It has no thread: whichever core is awake when a
// review is due does it, so an idle box wakes for nothing.
class Scheduler {
 public:
  using Policy = Schedule (*)(Schedule, std::span<const Duration> busy, Duration elapsed);

  Scheduler(size_t lanes, Policy policy, Time now)
      : due_(now + Schedule::kReviewInterval),
        policy_(policy),
        schedule_{Placement::spread(lanes)},
        reviewed_(now) {}

  // For any core. It never waits.
  void review_if_due(LaneRunner::All runners, Time now) {
    Time due = due_.load(std::memory_order_relaxed);
    if (now < due || !due_.compare_exchange_strong(due, kNever, std::memory_order_acquire)) return;

    std::array<Duration, kMaxLanes> busy{};
    for (size_t lane = 0; lane < runners.size(); ++lane) {
      const Duration total = runners[lane]->busy();
      busy[lane] = total - std::exchange(busy_when_reviewed_[lane], total);
    }
    const Duration elapsed = now - std::exchange(reviewed_, now);
    schedule_ = policy_(schedule_, std::span(busy).first(runners.size()), elapsed);
    for (size_t lane = 0; lane < runners.size(); ++lane) {
      runners[lane]->ask_to_move(schedule_.placement.core_of[lane]);
    }
    due_.store(now + Schedule::kReviewInterval, std::memory_order_release);
  }

 private:
  alignas(64) std::atomic<Time> due_;  // kNever while a core is at it, and has the rest to itself
  alignas(64) Policy policy_;
  Schedule schedule_;
  Time reviewed_;
  std::array<Duration, kMaxLanes> busy_when_reviewed_{};
};

}  // namespace sumbox
