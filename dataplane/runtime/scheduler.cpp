#include "dataplane/runtime/scheduler.hpp"

#include <utility>

namespace sumbox {

Scheduler::Scheduler(size_t lanes, Policy policy, Time now)
    : due_(now + Schedule::kReviewInterval),
      policy_(policy),
      schedule_{Placement::spread(lanes)},
      reviewed_(now) {}

void Scheduler::review_if_due(LaneRunner::All runners, Time now) {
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

}  // namespace sumbox
