// The controller's account of the box's own troubles, so that no rank is blamed for them.
#include <fmt/core.h>

#include "control/groups/controller.hpp"

namespace sumbox {
namespace {

constexpr Duration kLongestTick = 2s;  // a longer gap means that the box itself was not running
constexpr Duration kObstacleLogInterval = 10s;

}  // namespace

void Controller::set_clock(Time now) {
  const Duration pause = now - std::exchange(now_, now);
  if (pause < kLongestTick || connections_.size() == 0) return;
  connections_.excuse(pause);
  for (auto& [id, group] : groups_) group.roster.extend_join(pause);
  note_starved(now);
}

void Controller::note_starved(Time now) {
  if (now - std::exchange(starved_at_, now) > kSilenceLimit)
    actions_.emplace_back(action::Log{true, describe_starved()});
  note_obstacle(describe_starved(), now);
}

std::string Controller::describe_starved() const {
  return fmt::format("the box at {} is starved of CPU: give sumboxd cores that nothing else uses",
                     to_string(config_.listen));
}

Failure Controller::note_out_of_descriptors(Time now) {
  const std::string text =
      fmt::format("the box at {} is out of file descriptors: raise sumboxd's limit on open files",
                  to_string(config_.listen));
  if (obstacle_since(now - kObstacleLogInterval) != text)
    actions_.emplace_back(action::Log{true, text});
  note_obstacle(text, now);
  ++counters_["refused_connections"];
  return {Status::unreachable, text, false};
}

void Controller::note_obstacle(std::string text, Time now) {
  obstacle_ = std::move(text);
  obstacle_at_ = now;
}

}  // namespace sumbox
