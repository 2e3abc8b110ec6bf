// A tenant's weight, min and max, by the same rules wherever they are written.
#pragma once

#include <optional>
#include <span>
#include <string>

#include "control/config/config.hpp"

namespace sumbox {

class Section;

// The parts that were given.
struct RatePolicy {
  std::optional<double> weight;
  std::optional<Rate> min;
  std::optional<Rate> max;

  void apply_to(Tenant& tenant) const;
  bool operator==(const RatePolicy&) const = default;
};

RatePolicy read_rate_policy(const Section& section);  // throws a Mistake

// From the operator's text, by key. Throws a SetupError.
RatePolicy parse_rate_policy(const std::map<std::string, std::string>& texts);

Rate sum_of_minimums(std::span<const Tenant> tenants);
std::optional<std::string> why_minimums_do_not_fit(std::span<const Tenant> tenants,
                                                   std::span<const Rate> port_rates);

}  // namespace sumbox
