#include "control/config/section.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <map>

namespace sumbox {

Section::Section(Field field) : field_(std::move(field)) {
  const YamlNode::Kind kind = field_.node->kind;
  if (kind != YamlNode::Kind::map && kind != YamlNode::Kind::nothing) {
    field_.fail("expected \"key: value\" pairs, with a space after each colon");
  }
  add_entries_of(*field_.node);
}

Section::Section(Field field, const Words& known) : Section(std::move(field)) { allow_only(known); }

void Section::add_entries_of(const YamlNode& map) {
  std::map<std::string_view, int> first_lines;
  std::optional<Entry> merged;
  for (size_t i = 0; i + 1 < map.children.size(); i += 2) {
    const Entry entry = {map.children[i], map.children[i + 1]};
    const YamlNode& key = *entry.key;
    if (key.kind != YamlNode::Kind::scalar || key.secret) {
      throw Mistake{key.line, field_.key, "a key must be a plain word; check commas and brackets"};
    }

    const auto [first, is_new] = first_lines.emplace(key.text, key.line);
    if (!is_new) {
      throw Mistake{key.line, field_.key,
                    fmt::format("repeated key{}, first on line {}; keep one",
                                may_be_token(entry) ? "" : " " + excerpt(key.text), first->second)};
    }
    if (key.text == "<<") {
      merged = entry;
    } else {
      entries_.push_back(entry);
    }
  }
  if (merged) merge(*merged);
}

void Section::merge(const Entry& entry) {
  const bool several = entry.value->kind == YamlNode::Kind::list;
  for (const YamlNode* source : several ? entry.value->children : std::vector{entry.value}) {
    if (source->kind != YamlNode::Kind::map) {
      throw Mistake{entry.key->line, field_.key, "<< takes an alias of keys, as in <<: *defaults"};
    }
    add_entries_of(*source);
  }
}

void Section::allow_only(const Words& known) const {
  for (const Entry& entry : entries_) {
    const YamlNode* key = entry.key;
    if (std::find(known.begin(), known.end(), key->text) != known.end()) continue;
    if (field_.key.empty() && key->text.starts_with("x-")) continue;
    if (may_be_token(entry)) {
      throw Mistake{key->line, field_.key,
                    "unknown key with no value; put a space after each colon, and quote a value "
                    "that has a comma"};
    }
    const bool lacks_space = key->text.find(':') != std::string::npos;
    throw Mistake{
        key->line, field_.key,
        fmt::format("unknown key {}; {}", excerpt(key->text),
                    lacks_space ? "put a space after the colon" : suggestion(key->text, known))};
  }
}

std::optional<Field> Section::find(std::string_view key) const {
  for (const Entry& entry : entries_) {
    if (entry.key->text == key) return Field{entry.value, entry.key->line, path_to(key)};
  }
  return std::nullopt;
}

std::vector<Field> Section::fields() const {
  std::vector<Field> fields;
  fields.reserve(entries_.size());
  for (const Entry& entry : entries_) fields.push_back(*find(entry.key->text));
  return fields;
}

Field Section::require(std::string_view key, std::string_view example) const {
  if (auto field = find(key)) return *field;
  throw Mistake{field_.line, path_to(key), fmt::format("is missing; add {}: {}", key, example)};
}

// In {token: ab,cd} the key cd is a piece of the token.
bool Section::may_be_token(const Entry& entry) const {
  return field_.key.starts_with("tenants") && entry.value->kind == YamlNode::Kind::nothing;
}

std::string Section::path_to(std::string_view key) const {
  return fmt::format("{}{}{}", field_.key, field_.key.empty() ? "" : ".", key);
}

}  // namespace sumbox
