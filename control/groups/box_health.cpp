#include "control/groups/box_health.hpp"

#include <fmt/core.h>

namespace sumbox {
namespace {

constexpr Duration kObstacleLogInterval = 10s;

}  // namespace

void BoxHealth::note_starved(Time now) {
  if (now - std::exchange(starved_at_, now) > kSilenceLimit) context_.warn(describe_starved());
  note_obstacle(describe_starved(), now);
}

std::string BoxHealth::describe_starved() const {
  return fmt::format("the box at {} is starved of CPU: give sumboxd cores that nothing else uses",
                     to_string(context_.config.listen));
}

Failure BoxHealth::note_out_of_descriptors(Time now) {
  const std::string text =
      fmt::format("the box at {} is out of file descriptors: raise sumboxd's limit on open files",
                  to_string(context_.config.listen));
  if (obstacle_since(now - kObstacleLogInterval) != text) context_.warn(text);
  note_obstacle(text, now);
  ++context_.counters["refused_connections"];
  return {Status::unreachable, text, false};
}

void BoxHealth::note_obstacle(std::string text, Time now) {
  obstacle_ = std::move(text);
  obstacle_at_ = now;
}

}  // namespace sumbox
