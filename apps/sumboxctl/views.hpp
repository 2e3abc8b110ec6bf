#pragma once

#include <string>
#include <string_view>

namespace sumbox {

enum class Style { table, json };

// What to print for the box's reply to `command`. An error reply, or one that is not of this admin
// API, throws a SetupError.
std::string present_reply(const std::string& command, std::string_view reply, Style style);

}  // namespace sumbox
