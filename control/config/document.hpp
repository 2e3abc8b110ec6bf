// A YAML file as a tree of bounded size. yaml-cpp's own tree may hold cycles, and has no bounds.
#pragma once

#include <deque>
#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "base/units.hpp"

namespace sumbox {

inline constexpr size_t kMaxConfigBytes = kMiB;

// What is wrong with the file, and where. parse_config turns it into a SetupError.
struct Mistake {
  int line = 1;
  std::string key;  // such as ports[0].mtu; empty where the YAML itself is wrong
  std::string problem;
};

std::string describe(const Mistake& mistake, const std::filesystem::path& file);

struct YamlNode {
  enum class Kind : uint8_t { nothing, scalar, list, map };

  Kind kind = Kind::nothing;
  int line = 1;
  std::string text;
  std::vector<const YamlNode*> children;  // a map's are key, value, key, value...
  bool secret = false;                    // a token, wherever an alias shows it again
};

class Document {
 public:
  explicit Document(std::string_view bytes);  // throws a Mistake
  Document(const Document&) = delete;

  const YamlNode& root() const { return nodes_.front(); }

 private:
  std::deque<YamlNode> nodes_;
};

}  // namespace sumbox
