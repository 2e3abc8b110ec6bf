#pragma once

#include "dataplane/runtime/lane_runner.hpp"
#include "dataplane/runtime/schedule.hpp"
#include "protocol/limits.hpp"

namespace sumbox {

// Reviews the schedule and asks lanes to move. It has no thread: whichever core is awake when a
// review is due does it, so an idle box wakes for nothing.
class Scheduler {
 public:
  using Policy = Schedule (*)(Schedule, std::span<const Duration> busy, Duration elapsed);

  Scheduler(size_t lanes, Policy policy, Time now);

  // For any core. It never waits.
  void review_if_due(LaneRunner::All runners, Time now);

 private:
  alignas(64) std::atomic<Time> due_;  // kNever while a core is at it, and has the rest to itself
  alignas(64) Policy policy_;
  Schedule schedule_;
  Time reviewed_;
  std::array<Duration, kMaxLanes> busy_when_reviewed_{};
};

}  // namespace sumbox
