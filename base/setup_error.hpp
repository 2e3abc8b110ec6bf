#pragma once

#include <stdexcept>

namespace sumbox {

// Something the user must put right. The message is one line that names the cause and the fix.
struct SetupError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

}  // namespace sumbox
