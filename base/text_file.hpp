// The one reader of files, and text as editors on any system save it.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>

#include "base/units.hpp"

namespace sumbox {

inline constexpr size_t kMaxTokenBytes = 1024;
inline constexpr size_t kMaxTokenFileBytes = 4 * kKiB;

// A SetupError gives the cause alone, such as "Permission denied".
std::string read_text_file(const std::filesystem::path& file, size_t max_bytes);

// UTF-8 with LF line ends and no byte-order mark, from UTF-8 or UTF-16 with any line ends.
std::string normalized_text(std::string_view bytes);

// The bytes of a regular file: opening a pipe or a terminal could wait for ever.
std::string read_token_file(const std::filesystem::path& file);

// The token in a token file's bytes, on the box and on a worker alike. Throws as above.
std::string token_in(std::string_view bytes);

}  // namespace sumbox
