#pragma once

#include <functional>
#include <string>
#include <vector>

#include "base/parallel.hpp"
#include "protocol/messages.hpp"

namespace sumbox {

// What a rank needs to join one group, and to join it again.
struct GroupTerms {
  message::Join join;  // without its version and proof
  std::string token;
  std::vector<std::string> boxes;  // their addresses, for messages
  Duration reconnect_timeout{};
  Duration rank_timeout{};
  // What the token is now, for when a box refuses the one above. It may throw.
  std::function<std::string()> read_token;
  Parallel parallel;
};

}  // namespace sumbox
