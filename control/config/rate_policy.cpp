#include "control/config/rate_policy.hpp"

#include <fmt/core.h>

#include <cmath>

#include "base/setup_error.hpp"
#include "control/config/section.hpp"

namespace sumbox {

void RatePolicy::apply_to(Tenant& tenant) const {
  tenant.weight = weight.value_or(tenant.weight);
  tenant.min = min.value_or(tenant.min);
  tenant.max = max.value_or(tenant.max);
}

RatePolicy read_rate_policy(const Section& section) {
  RatePolicy policy;
  if (const auto weight = section.find("weight")) policy.weight = weight->number(0.001, 1e6);
  if (const auto max = section.find("max")) policy.max = max->rate(kMinRate);
  if (const auto min = section.find("min")) {
    policy.min = min->rate(Rate{});
    if (policy.min->is_unlimited()) min->refuse("give the rate to guarantee, as in 1gbit");
    if (policy.max && *policy.min > *policy.max) {
      min->refuse(
          fmt::format("it is above max, {}; lower it, or raise max", to_string(*policy.max)));
    }
  }
  return policy;
}

RatePolicy parse_rate_policy(const std::map<std::string, std::string>& texts) {
  std::deque<YamlNode> scalars;
  YamlNode map{YamlNode::Kind::map};
  for (const auto& [key, value] : texts) {
    for (const std::string& text : {key, value})
      map.children.push_back(&scalars.emplace_back(YamlNode{YamlNode::Kind::scalar, 1, text}));
  }
  try {
    return read_rate_policy(Section(Field{&map, 1, ""}));
  } catch (const Mistake& mistake) {
    throw SetupError(fmt::format("--{}: {}", mistake.key, mistake.problem));
  }
}

Rate sum_of_minimums(std::span<const Tenant> tenants) {
  uint64_t sum = 0;
  for (const Tenant& tenant : tenants) sum += tenant.min.bits_per_second;
  return {sum};
}

std::optional<std::string> why_minimums_do_not_fit(std::span<const Tenant> tenants,
                                                   std::span<const Rate> port_rates) {
  Rate ports;
  for (const Rate rate : port_rates) {
    if (rate.is_unlimited()) return std::nullopt;
    ports.bits_per_second += rate.bits_per_second;
  }
  const Rate minimums = sum_of_minimums(tenants);
  const Rate usable{static_cast<uint64_t>(
      std::llround(kUsableShare * static_cast<double>(ports.bits_per_second)))};
  if (minimums <= usable) return std::nullopt;
  return fmt::format(
      "the minimums add up to {}, above the capacity of {} ({:.0f}% of the ports' {}); lower a min",
      to_string(minimums), to_string(usable), 100 * kUsableShare, to_string(ports));
}

}  // namespace sumbox
