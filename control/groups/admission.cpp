#include "control/groups/admission.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "protocol/messages.hpp"

namespace sumbox {

void Admission::add(Account& account, const Grant& grant) const {
  ++account.groups;
  account.connections += grant.ranks;
  account.buffers += reservation(grant);
}

void Admission::remove(Account& account, const Grant& grant) const {
  --account.groups;
  account.connections -= grant.ranks;
  account.buffers -= reservation(grant);
}

std::optional<std::string> Admission::admit(const Grant& grant, bool is_shared) {
  const Tenant& tenant = *grant.tenant;
  Account& account = tenants_[&tenant];
  const auto needs = [&](uint64_t left, const std::string& whose) {
    return fmt::format("a group of {} ranks needs {} of packet memory and {} is left of {}",
                       grant.ranks, size_to_string(bytes_of(reservation(grant))),
                       size_to_string(left), whose);
  };
  if (account.groups >= tenant.max_groups) {
    return fmt::format("tenant {} is at its max_groups of {}", tenant.name, tenant.max_groups);
  }
  if (account.connections + grant.ranks > tenant.max_connections) {
    return fmt::format("{} more ranks would take tenant {} past its max_connections of {}",
                       grant.ranks, tenant.name, tenant.max_connections);
  }
  if (bytes_of(account.buffers + reservation(grant)) > tenant.max_memory) {
    return needs(left_of(tenant.max_memory, bytes_of(account.buffers)),
                 fmt::format("tenant {}'s max_memory", tenant.name));
  }
  if (box_.groups >= kMaxGroups) return fmt::format("the box has its most groups, {}", kMaxGroups);
  if (box_.buffers + reservation(grant) > buffers_) {
    return needs(bytes_of(buffers_ - box_.buffers), "the box's dataplane.memory");
  }
  // Reservations are not given back, so they alone could leave the others nothing to borrow.
  const uint64_t default_most = buffers_ / 4 * 3;
  if (is_shared && tenant.max_memory == Tenant().max_memory && account.groups > 0 &&
      account.buffers + reservation(grant) > default_most) {
    return needs(
        bytes_of(left_of(default_most, account.buffers)),
        "the three quarters of dataplane.memory that a tenant with no max_memory may reserve");
  }
  add(account, grant);
  add(box_, grant);
  return std::nullopt;
}

void Admission::release_tenant(const Grant& grant) { remove(tenants_[grant.tenant], grant); }

void Admission::release_memory(const Grant& grant) { remove(box_, grant); }

uint64_t Admission::lendable() const { return left_of(most_in_use(), box_.buffers); }

uint64_t Admission::lendable_to(const Tenant& tenant) const {
  return left_of(tenant.max_memory / buffer_bytes_, tenants_.at(&tenant).buffers);
}

uint32_t Admission::widest_window(const Grant& grant, uint32_t chunk_bytes) const {
  const uint64_t most = std::min(most_in_use(), grant.tenant->max_memory / buffer_bytes_);
  uint32_t window = Shape::kMinWindow;
  while (is_useful_window(2 * window, chunk_bytes) &&
         buffers_for(grant.ranks, 2 * window, lanes_) <= most) {
    window *= 2;
  }
  return window;
}

}  // namespace sumbox
