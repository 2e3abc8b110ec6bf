#include "control/config/tenant_policies.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "base/setup_error.hpp"
#include "control/config/field.hpp"

namespace sumbox {
namespace {

std::string min_above_max(const Tenant& tenant) {
  return fmt::format("tenant {}'s min, {}, is above its max, {}; change one with rate set",
                     tenant.name, to_string(tenant.min), to_string(tenant.max));
}

const char* source_of(bool is_by_hand, bool is_default) {
  if (is_by_hand) return "operator";
  return is_default ? "default" : "file";
}

}  // namespace

TenantPolicies::TenantPolicies(const Config& config, std::vector<Rate> port_rates)
    : requires_token_(config.require_token),
      port_rates_(std::move(port_rates)),
      configured_(with_default_tenant(config.tenants)) {
  if (config.state_dir) overrides_ = file_.emplace(*config.state_dir).load();
}

std::vector<Tenant> TenantPolicies::with_default_tenant(std::vector<Tenant> configured) const {
  if (!requires_token_ && find_tenant(configured, kDefaultTenant) == nullptr) {
    configured.push_back({.name = kDefaultTenant});
  }
  return configured;
}

std::vector<Tenant> TenantPolicies::merge(std::vector<Tenant> configured,
                                          const Overrides& overrides) {
  for (Tenant& tenant : configured) {
    if (overrides.contains(tenant.name)) overrides.at(tenant.name).apply_to(tenant);
  }
  return configured;
}

void TenantPolicies::require_configured(const std::string& tenant) const {
  if (find_tenant(configured_, tenant) != nullptr) return;
  constexpr size_t kMostNamed = 16;
  Words names;
  for (const Tenant& each : configured_) names.emplace_back(each.name);
  throw SetupError(fmt::format(
      "unknown tenant {} (to add one, list it in the topology and reload); {}", excerpt(tenant),
      names.size() <= kMostNamed ? suggestion(tenant, names) : "sumboxctl rates lists them"));
}

// The policy can be impossible already, as after a restart on a slower link. Then it must be
// possible to mend it one step at a time.
void TenantPolicies::require_no_worse(const std::vector<Tenant>& next) const {
  const std::vector<Tenant> present = tenants();
  for (const Tenant& tenant : next) {
    if (tenant.min <= tenant.max) continue;
    const Tenant* before = find_tenant(present, tenant.name);
    if (before == nullptr || before->min != tenant.min || before->max != tenant.max) {
      throw SetupError(min_above_max(tenant));
    }
  }
  if (sum_of_minimums(next) <= sum_of_minimums(present)) return;
  if (const auto problem = why_minimums_do_not_fit(next, port_rates_)) throw SetupError(*problem);
}

std::string TenantPolicies::set(const std::string& tenant, const RatePolicy& policy) {
  require_configured(tenant);
  if (policy == RatePolicy{}) throw SetupError("give at least one of --weight, --min and --max");
  Overrides next = overrides_;
  RatePolicy& entry = next[tenant];
  if (policy.weight) entry.weight = policy.weight;
  if (policy.min) entry.min = policy.min;
  if (policy.max) entry.max = policy.max;
  return change(tenant, std::move(next));
}

std::string TenantPolicies::reset(const std::string& tenant) {
  if (!overrides_.contains(tenant)) require_configured(tenant);
  Overrides next = overrides_;
  next.erase(tenant);
  return change(tenant, std::move(next));
}

std::string TenantPolicies::change(const std::string& tenant, Overrides next) {
  const std::vector<Tenant> merged = merge(configured_, next);
  require_no_worse(merged);
  std::string remark;
  if (!file_) {
    if (next.contains(tenant)) remark = " (until a restart: set control.state_dir to keep it)";
  } else if (const auto kept = file_->save(next)) {
    remark = fmt::format(" (the damaged state file is kept as {})", kept->native());
  }
  overrides_ = std::move(next);

  const Tenant* now = find_tenant(merged, tenant);
  if (now == nullptr) return fmt::format("tenant {} is forgotten{}", tenant, remark);
  return fmt::format("tenant {} has weight {}, min {}, max {}{}", tenant, now->weight,
                     to_string(now->min), to_string(now->max), remark);
}

std::string TenantPolicies::reload(std::vector<Tenant> configured) {
  configured = with_default_tenant(std::move(configured));
  // A file that turns tokens off has none, but this box goes on asking for them until it restarts.
  const auto is_open = [](const Tenant& tenant) { return tenant.token.empty(); };
  if (requires_token_ && (configured.empty() || std::ranges::any_of(configured, is_open))) {
    throw SetupError(
        "the running box needs tenants, and a token for each; restart it to change control.auth");
  }
  std::optional<PolicyFile> file = file_;
  Overrides overrides = overrides_;
  if (file && file->damage()) overrides.merge(file->load());
  require_no_worse(merge(configured, overrides));

  size_t added = 0;
  size_t changed = 0;
  for (const Tenant& tenant : configured) {
    const Tenant* before = find_tenant(configured_, tenant.name);
    added += before == nullptr ? 1 : 0;
    changed += before != nullptr && *before != tenant ? 1 : 0;
  }
  const size_t removed = configured_.size() + added - configured.size();
  configured_ = std::move(configured);
  file_ = std::move(file);
  overrides_ = std::move(overrides);
  return fmt::format("tenants: {} added, {} changed, {} removed", added, changed, removed);
}

std::vector<std::string> TenantPolicies::warnings() const {
  std::vector<std::string> lines;
  if (file_ && file_->damage()) {
    lines.push_back(fmt::format(
        "the saved policy is damaged, and is kept but not used; mend it and reload ({})",
        *file_->damage()));
  }
  const std::vector<Tenant> merged = tenants();
  for (const Tenant& tenant : merged) {
    if (tenant.min > tenant.max) lines.push_back(min_above_max(tenant));
  }
  if (const auto problem = why_minimums_do_not_fit(merged, port_rates_)) lines.push_back(*problem);
  for (const auto& [name, policy] : overrides_) {
    if (find_tenant(configured_, name) != nullptr) continue;
    lines.push_back(fmt::format(
        "tenant {} has policy set by hand, but is not in the topology; rate reset forgets it",
        name));
  }
  return lines;
}

void TenantPolicies::complete(Report& report) const {
  const Tenant plain;
  for (TenantReport& tenant : report.tenants) {
    const RatePolicy by_hand =
        overrides_.contains(tenant.name) ? overrides_.at(tenant.name) : RatePolicy{};
    tenant.weight_source = source_of(by_hand.weight.has_value(), tenant.weight == plain.weight);
    tenant.min_source = source_of(by_hand.min.has_value(), tenant.min == plain.min);
    tenant.max_source = source_of(by_hand.max.has_value(), tenant.max == plain.max);
  }
  report.policy_warnings = warnings();
}

}  // namespace sumbox
