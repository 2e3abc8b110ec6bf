#include "net/host/sysfs.hpp"

#include <algorithm>
#include <cstdlib>

#include "base/setup_error.hpp"
#include "base/text_file.hpp"

namespace sumbox::sysfs {

std::string text_of(const std::filesystem::path& file) try {
  std::string text = read_text_file(file, kGiB);
  if (text.ends_with('\n')) text.pop_back();
  return text;
} catch (const SetupError&) {
  return "";
}

std::optional<int64_t> number_in(const std::filesystem::path& file) {
  const std::string text = text_of(file);
  char* end = nullptr;
  const int64_t number = std::strtoll(text.c_str(), &end, 0);
  return end == text.c_str() ? std::nullopt : std::optional(number);
}

std::string target_of(const std::filesystem::path& link) {
  std::error_code ignored;
  return std::filesystem::read_symlink(link, ignored).filename();
}

std::vector<std::string> names_in(const std::filesystem::path& folder) {
  std::error_code ignored;
  std::vector<std::string> names;
  for (const auto& entry : std::filesystem::directory_iterator(folder, ignored)) {
    names.push_back(entry.path().filename());
  }
  std::ranges::sort(names);
  return names;
}

bool has(const std::filesystem::path& path) {
  std::error_code ignored;
  return std::filesystem::exists(path, ignored);
}

}  // namespace sumbox::sysfs
