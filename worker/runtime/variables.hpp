// The SUMBOX_ variables, from the environment and from the site's file of NAME=value lines.
#pragma once

#include <fmt/core.h>

#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <string>

#include "worker/runtime/error.hpp"

namespace sumbox {

// For a bad setting.
template <class... Arguments>
[[noreturn]] void reject(fmt::format_string<Arguments...> format, Arguments&&... arguments) {
  throw WorkerError(Status::invalid, fmt::format(format, std::forward<Arguments>(arguments)...));
}

// Trimmed. An empty variable counts as unset.
std::optional<std::string> from_environment(const char* name);

struct Token {
  std::string text;
  // Empty unless it came from a file. It uses neither the environment nor the working directory.
  std::function<std::string()> read_again;
};

// An option outranks the environment, which outranks the site's file. Throws WorkerError.
class Variables {
 public:
  Variables();

  std::string get(const char* option, const char* name, const char* otherwise = "") const;
  // NAME_3 is for the rank whose number on its server is 3, and NAME for those with none of their
  // own.
  std::string for_local_rank(const char* name) const;
  Token token(const char* option) const;

 private:
  std::optional<std::string> from_site(const std::string& name) const;

  std::filesystem::path site_file_;
  std::map<std::string, std::string> site_;
};

}  // namespace sumbox
