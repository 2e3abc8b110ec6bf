#pragma once

#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include "control/config/field.hpp"

namespace sumbox {

// A field that holds keys, with its merge keys (<<) resolved and no key repeated.
class Section {
 public:
  explicit Section(Field field);
  Section(Field field, const Words& known);

  // Refuses all other keys. At the top level, those that start with x- are a home for anchors.
  void allow_only(const Words& known) const;

  std::optional<Field> find(std::string_view key) const;
  std::vector<Field> fields() const;
  Field require(std::string_view key, std::string_view example) const;

 private:
  struct Entry {
    const YamlNode* key;
    const YamlNode* value;
  };

  void add_entries_of(const YamlNode& map);
  void merge(const Entry& entry);
  bool may_be_token(const Entry& entry) const;
  std::string path_to(std::string_view key) const;

  Field field_;
  std::vector<Entry> entries_;  // where a merge repeats a key, the first counts
};

}  // namespace sumbox
