// A process that has run out of descriptors or memory must say so, and not blame the network.
#pragma once

#include <string>
#include <string_view>

#include "base/setup_error.hpp"

namespace sumbox {

struct Shortage : SetupError {
  using SetupError::SetupError;
};

// The text of an errno. For a shortage, it also says what ran out and how to get more.
std::string explain_errno(int error);

// For a call that has just failed. Throws a Shortage if errno shows one: "cannot DOING: ...".
void throw_if_shortage(std::string_view doing);

}  // namespace sumbox
