#pragma once

#include "control/groups/context.hpp"

namespace sumbox {

// The box's own troubles, so that no rank is blamed for what they cause.
class BoxHealth {
 public:
  explicit BoxHealth(ControlContext& context) : context_(context) {}

  void note_starved(Time now);
  // Returns what to tell a client whose connection the box cannot keep.
  Failure note_out_of_descriptors(Time now);
  void note_obstacle(std::string text, Time now);

  // The latest thing on the box's side that has kept ranks from joining, if it came after `since`.
  std::string obstacle_since(Time since) const { return obstacle_at_ >= since ? obstacle_ : ""; }
  bool was_lately_starved() const { return context_.now - starved_at_ < kSilenceLimit; }
  std::string describe_starved() const;

 private:
  ControlContext& context_;
  std::string obstacle_;
  Time obstacle_at_{};
  Time starved_at_{};
};

}  // namespace sumbox
