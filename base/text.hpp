#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace sumbox {

// Makes a user's text safe for a log line or a terminal: control characters, characters that
// reorder text, and bytes that are not UTF-8 become \xNN. All else is kept.
std::string printable(std::string_view text);

std::string_view trimmed(std::string_view text);  // of white space, no-break spaces too
std::string lower_case(std::string_view text);    // ASCII alone

// 1, true, on or yes; 0, false, off or no. In any case.
std::optional<bool> parse_switch(std::string_view text);

// The nearest of `words`, if two edits or fewer lead to it. Case does not count.
std::optional<std::string_view> likely_spelling(std::string_view typed,
                                                std::span<const std::string_view> words);

}  // namespace sumbox
