#include "control/admin/rates.hpp"

#include <nlohmann/json.hpp>

namespace sumbox {
namespace {

void add_rates(Json& json, Rate allocated, Rate achieved) {
  json["allocated_bits_per_second"] = bits_or_null(allocated);
  json["achieved_bits_per_second"] = bits_or_null(achieved);
}

Json group_rate_json(const RateReport& group) {
  Json json;
  json["group"] = group.group;
  add_rates(json, group.allocated, group.achieved);
  json["bound"] = name_of(group.bound);
  json["bound_name"] = group.bound_name;
  json["bound_is_shared"] = group.bound_is_shared;
  json["charged_bytes"] = group.charged_bytes;
  json["limited_seconds"] = group.limited_seconds;
  json["held_seconds"] = group.held_seconds;
  return json;
}

Json policy_json(const TenantReport& tenant) {
  Json json;
  json["tenant"] = tenant.name;
  json["weight"] = tenant.weight;
  json["min_bits_per_second"] = bits_or_null(tenant.min);
  json["max_bits_per_second"] = bits_or_null(tenant.max);
  json["weight_source"] = tenant.weight_source;
  json["min_source"] = tenant.min_source;
  json["max_source"] = tenant.max_source;
  return json;
}

}  // namespace

Json rates_json(const Report& report) {
  std::map<std::pair<std::string, std::string>, Json> groups;
  for (const RateReport& group : report.rates) {
    groups[{group.tenant, group.job}].push_back(group_rate_json(group));
  }
  Json json;
  json["tenants"] = Json::array();
  for (const TenantReport& tenant : report.tenants) {
    Json& entry = json["tenants"].emplace_back(policy_json(tenant));
    add_rates(entry, tenant.allocated, tenant.achieved);
    entry["jobs"] = Json::array();
    for (const JobRateReport& job : tenant.jobs) {
      Json& inner = entry["jobs"].emplace_back();
      inner["job"] = job.job;
      add_rates(inner, job.allocated, job.achieved);
      inner["groups"] = std::move(groups[{tenant.name, job.job}]);
    }
  }
  json["warnings"] = report.policy_warnings;
  return json;
}

}  // namespace sumbox
