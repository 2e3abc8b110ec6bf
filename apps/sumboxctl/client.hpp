#pragma once

#include <string>
#include <string_view>

#include "base/units.hpp"

namespace sumbox {

// Sends one request to a box's admin socket and returns the line that it answers, all within
// `timeout`. Throws a SetupError.
std::string ask_box(const std::string& socket_path, std::string_view request, Duration timeout);

}  // namespace sumbox
