#pragma once

#include <optional>

#include "protocol/messages.hpp"

namespace sumbox {

// What a rank knows of its group's close. No collective can complete after those of the rank that
// left with the fewest, and the close is settled once every rank has the results of those.
class Closing {
 public:
  void learn(const message::Leave& leave) {
    if (!first_ || (!first_->settled && leave.posted <= first_->posted)) first_ = leave;
  }

  const std::optional<message::Leave>& first_to_leave() const { return first_; }
  bool is_settled() const { return first_ && first_->settled; }
  // Whether a rank that goes from one count of results to the other should say so at once.
  bool waits_for(uint64_t reported, uint64_t completed) const {
    return first_ && reported < first_->posted && completed >= first_->posted;
  }

 private:
  std::optional<message::Leave> first_;
};

}  // namespace sumbox
