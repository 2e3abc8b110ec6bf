#include <fmt/core.h>

#include "base/setup_error.hpp"
#include "base/text_file.hpp"
#include "control/config/rate_policy.hpp"
#include "control/config/reader.hpp"

namespace sumbox {
namespace {

constexpr uint32_t kMaxGroupsPerTenant = 65536;

std::string token_from_file(const Field& field, const std::filesystem::path& folder,
                            const TokenFileReader& read_token) {
  const std::filesystem::path file = field.path(folder);
  try {
    return token_in(read_token(file));
  } catch (const SetupError& error) {
    // A bare word may be the token itself, under the wrong key.
    const bool is_surely_a_path = file.has_extension() || field.scalar().starts_with('/');
    field.fail(fmt::format("cannot use {}: {}; write the token to it, as with openssl rand -hex 32",
                           is_surely_a_path ? file.native() : "this file", error.what()));
  }
}

void read_policy(const Section& section, Tenant& tenant) {
  read_rate_policy(section).apply_to(tenant);
  if (const auto memory = section.find("max_memory")) tenant.max_memory = memory->size(kKiB);
  if (const auto groups = section.find("max_groups")) {
    tenant.max_groups = groups->integer(1, kMaxGroupsPerTenant);
  }
  if (const auto connections = section.find("max_connections")) {
    tenant.max_connections = connections->integer(1, kMaxConnections);
  }
}

}  // namespace

const Tenant* find_tenant(const std::vector<Tenant>& tenants, std::string_view name) {
  const auto found = std::ranges::find(tenants, name, &Tenant::name);
  return found == tenants.end() ? nullptr : &*found;
}

std::vector<Tenant> read_tenants(const Field& list, const Config& config,
                                 const std::filesystem::path& folder,
                                 const TokenFileReader& read_token) {
  std::vector<Tenant> tenants;
  Unique names;
  for (const Field& item : list.items(kMaxTenants)) {
    const Section section(item, {"name", "token", "token_file", "weight", "min", "max",
                                 "max_memory", "max_groups", "max_connections"});
    const Field name = section.require("name", "vision");
    Tenant& tenant = tenants.emplace_back(Tenant{name.name()});
    names.claim(name, tenant.name);
    read_policy(section, tenant);

    const auto token = section.find("token");
    const auto token_file = section.find("token_file");
    if (token && token_file) token->fail("token_file is given too; keep one");
    if (token) tenant.token = token->text(kMaxTokenBytes);
    if (token_file) tenant.token = token_from_file(*token_file, folder, read_token);
    if (tenant.token.empty() && config.require_token) {
      item.fail("has no token; add token_file or token, or set control.auth to none");
    }
  }

  // A port without a rate has its link's, which only the running box knows.
  std::vector<Rate> port_rates;
  port_rates.reserve(config.ports.size());
  for (const PortSettings& port : config.ports)
    port_rates.push_back(port.rate.value_or(Rate::unlimited()));
  if (const auto problem = why_minimums_do_not_fit(tenants, port_rates)) list.fail(*problem);
  return tenants;
}

}  // namespace sumbox
