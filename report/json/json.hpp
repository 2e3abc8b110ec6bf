// Any report as JSON, by its field table.
#pragma once

#include <nlohmann/json.hpp>

#include "report/json/json_fwd.hpp"
#include "report/report.hpp"

namespace sumbox {

// nlohmann::json finds these by their arguments' namespace.
inline void to_json(Json& json, Rate rate) {
  json = rate.is_unlimited() ? Json() : Json(rate.bits_per_second);
}

template <class Value>
Json json_of(const Value& value) {
  if constexpr (std::is_enum_v<Value>) {
    return name_of(value);
  } else {
    return value;
  }
}

template <class Value>
Json json_of(const std::optional<Value>& value) {
  return value ? Json(*value) : Json();
}

template <class Value>
std::string json_key(const FieldInfo& field) {
  return std::string(field.key) + (std::is_same_v<Value, Rate> ? "_bits_per_second" : "");
}

template <HasFields Item>
void to_json(Json& json, const Item& item) {
  for_each_field<Item>([&]<class Value>(const FieldInfo& field, Value Item::*member) {
    Json& value = json[json_key<Value>(field)] = json_of(item.*member);
    if (field.is_null_if_empty && value.get_ref<std::string&>().empty()) value = nullptr;
  });
}

}  // namespace sumbox
