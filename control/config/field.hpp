// One value of the topology. Every reader here throws a Mistake that gives its line and key.
#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "base/address.hpp"
#include "control/config/document.hpp"

namespace sumbox {

using Words = std::vector<std::string_view>;

struct Field {
  const YamlNode* node;
  int line;
  std::string key;

  [[noreturn]] void fail(const std::string& problem) const;
  [[noreturn]] void refuse(std::string_view hint) const;  // shows the value too

  const std::string& scalar() const;
  std::string text(size_t max_bytes) const;  // one printable line
  std::string name() const;
  size_t choice(const Words& words) const;  // the index of the word, in any case
  std::vector<Field> items(size_t max_count) const;

  double number(double min, double max) const;
  uint32_t integer(uint32_t min, uint32_t max) const;
  // "unlimited" passes these two ranges.
  Rate rate(Rate min) const;
  uint64_t size(uint64_t min) const;

  Ipv4 host() const;
  Subnet subnet(bool needs_prefix) const;
  Endpoint endpoint() const;

  std::filesystem::path path(const std::filesystem::path& folder) const;
  std::filesystem::path socket_path(const std::filesystem::path& folder) const;
};

// Refuses a value that an earlier field has had.
class Unique {
 public:
  void claim(const Field& field, const std::string& value);

 private:
  std::map<std::string, Field> owners_;
};

// A user's text for a message: in quotes, printable, short, and with nothing after "token".
std::string excerpt(std::string_view text);

// "did you mean X?" where one of `words` is near `typed`; otherwise it lists them all.
std::string suggestion(std::string_view typed, const Words& words);

}  // namespace sumbox
