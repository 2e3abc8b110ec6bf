#pragma once

#include <string>
#include <vector>

#include "control/config/policy_file.hpp"
#include "report/report.hpp"

namespace sumbox {

// The tenants as the topology gives them, with what the operator has set by hand on top. A change
// returns a line for the operator, or else throws a SetupError and has changed nothing.
class TenantPolicies {
 public:
  // Saved policy that does not fit does not stop the box: it is among the warnings.
  TenantPolicies(const Config& config, std::vector<Rate> port_rates);

  std::vector<Tenant> tenants() const { return merge(configured_, overrides_); }
  std::vector<std::string> warnings() const;
  // Adds the warnings, and where each tenant's policy came from.
  void complete(Report& report) const;

  std::string set(const std::string& tenant, const RatePolicy& policy);
  std::string reset(const std::string& tenant);
  // Takes the tenants of a topology that was read again, and a damaged file if it has been mended.
  std::string reload(std::vector<Tenant> configured);

 private:
  static std::vector<Tenant> merge(std::vector<Tenant> configured, const Overrides& overrides);
  std::vector<Tenant> with_default_tenant(std::vector<Tenant> configured) const;
  void require_configured(const std::string& tenant) const;
  void require_no_worse(const std::vector<Tenant>& next) const;
  std::string change(const std::string& tenant, Overrides next);

  bool requires_token_;
  std::vector<Rate> port_rates_;
  std::vector<Tenant> configured_;
  std::optional<PolicyFile> file_;
  Overrides overrides_;
};

}  // namespace sumbox
