// Reads the small files of /sys and /proc. What is missing reads as empty.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace sumbox::sysfs {

std::string text_of(const std::filesystem::path& file);  // without its last line's end
// The number that it starts with, in decimal or after 0x in hexadecimal.
std::optional<int64_t> number_in(const std::filesystem::path& file);
std::string target_of(const std::filesystem::path& link);                // the last part alone
std::vector<std::string> names_in(const std::filesystem::path& folder);  // sorted
bool has(const std::filesystem::path& path);

}  // namespace sumbox::sysfs
