// Text as editors on any system save it.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>

namespace sumbox {

// A SetupError gives the cause alone, such as "Permission denied".
std::string read_text_file(const std::filesystem::path& file, size_t max_bytes);

// UTF-8 with LF line ends and no byte-order mark, from UTF-8 or UTF-16 with any line ends.
std::string normalized_text(std::string_view bytes);

std::string_view trimmed(std::string_view text);  // of white space, no-break spaces too
std::string lower_case(std::string_view text);    // ASCII alone

}  // namespace sumbox
