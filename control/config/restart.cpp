// Which changes to the topology a running box cannot follow.
#include <algorithm>
#include <iterator>

#include "base/text.hpp"
#include "control/config/reader.hpp"

namespace sumbox {
namespace {

void flatten(const Field& field, std::map<std::string, std::string>& settings) {
  if (field.node->kind == YamlNode::Kind::scalar) {
    settings[field.key] = trimmed(field.node->text);
  } else if (field.node->kind == YamlNode::Kind::list) {
    for (const Field& item : field.items(SIZE_MAX)) {
      settings[item.key] = "";
      flatten(item, settings);
    }
  } else {
    for (const Field& inner : Section(field).fields()) flatten(inner, settings);
  }
}

}  // namespace

std::map<std::string, std::string> fixed_settings_of(const Section& top) {
  std::map<std::string, std::string> settings;
  for (const Field& field : top.fields()) {
    if (field.key != "tenants" && field.key != "servers" && !field.key.starts_with("x-")) {
      flatten(field, settings);
    }
  }
  return settings;
}

std::vector<std::string> keys_that_need_a_restart(const Config& running, const Config& next) {
  std::map<std::string, std::string> differences;
  std::ranges::set_symmetric_difference(running.fixed_settings, next.fixed_settings,
                                        std::inserter(differences, differences.end()));
  std::vector<std::string> keys;
  for (const auto& [key, value] : differences) {
    if (keys.empty() || !key.starts_with(keys.back() + '.')) keys.push_back(key);
  }
  return keys;
}

}  // namespace sumbox
