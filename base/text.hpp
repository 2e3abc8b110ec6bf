#pragma once

#include <string>
#include <string_view>

namespace sumbox {

// Makes a user's text safe for a log line or a terminal: control characters, characters that
// reorder text, and bytes that are not UTF-8 become \xNN. All else is kept.
std::string printable(std::string_view text);

}  // namespace sumbox
