#include "control/sharing/sharing.hpp"

#include <algorithm>
#include <set>
#include <utility>

namespace sumbox {
namespace {

// While groups may compete, this is how soon the others hear that one has woken or stopped. With
// many groups it is longer, so that allocating never fills the control thread.
constexpr Duration kContestTick = 1ms;
constexpr Duration kContestTickPerGroup = 10us;
constexpr uint64_t kNoticeableEngineDrift = 50;  // one part in

Rate sum(Rate a, Rate b) {
  return a.is_unlimited() || b.is_unlimited() ? Rate::unlimited()
                                              : Rate{a.bits_per_second + b.bits_per_second};
}

// What some groups may have together. Each that is below its share has been offered the same spare
// capacity, so adding up their allocations would count that many times.
class Total {
 public:
  void add(const Share& share, const Meter& meter) {
    reserved_ = sum(reserved_, share.reserved);
    achieved_ = sum(achieved_, meter.achieved());
    is_hungry_ |= meter.is_hungry();
    largest_ = std::max(largest_, share.allocated);
  }
  Rate allocated() const { return is_hungry_ ? reserved_ : std::max(reserved_, largest_); }
  Rate achieved() const { return achieved_; }

 private:
  Rate reserved_;
  Rate largest_;
  Rate achieved_;
  bool is_hungry_ = false;
};

}  // namespace

Sharing::Sharing(const Config& config, std::vector<PortCapacity> ports, Actions& actions)
    : config_(config), actions_(actions), capacities_{std::move(ports)} {
  reconfigure();
}

uint32_t Sharing::number_of(const std::string& tenant) {
  const auto [entry, is_new] = tenant_numbers_.emplace(tenant, policies_.size());
  if (is_new) {
    tenant_names_.push_back(tenant);
    policies_.emplace_back();
  }
  return entry->second;
}

Pace Sharing::add(Newcomer newcomer, Time now) {
  demands_.push_back({.tenant = number_of(newcomer.tenant),
                      .shape = newcomer.shape,
                      .max_in_flight = newcomer.max_in_flight});
  members_.push_back({newcomer.id, std::move(newcomer.job), std::move(newcomer.rails),
                      Meter(newcomer.shape, now)});
  place_all();
  return members_.back().share->pace;
}

void Sharing::set_rails(GroupId id, std::vector<Rail> rails) {
  Member& member = *std::ranges::find(members_, id, &Member::id);
  has_new_rails_ |= member.rails != rails;
  member.rails = std::move(rails);
}

void Sharing::remove(GroupId id) {
  const auto member = std::ranges::find(members_, id, &Member::id);
  if (member == members_.end()) return;
  demands_.erase(demands_.begin() + (member - members_.begin()));
  members_.erase(member);
  // The next tick hands its share on. A killed job or a dead host ends all its groups at once, and
  // allocating after each of a thousand would hold up the heartbeats for seconds.
  has_new_rails_ = true;
}

void Sharing::reconfigure() {
  for (const Tenant& tenant : config_.tenants) {
    const uint32_t number = number_of(tenant.name);
    policies_[number] = {tenant.weight, tenant.min, tenant.max};
  }
  links_.clear();
  for (uint32_t server = 0; server < config_.servers.size(); ++server) {
    for (const ServerLink& link : config_.servers[server].links) {
      links_[link.address] = {server, link.rate};
    }
  }
  place_all();
}

void Sharing::set_engine_capacity(Rate rate) {
  const auto [lower, higher] =
      std::minmax(rate.bits_per_second, capacities_.engine.bits_per_second);
  if (higher - lower <= higher / kNoticeableEngineDrift) return;
  capacities_.engine = rate;
  reallocate();
}

// A rank balances its rails by the queues that it sees, so a server's links count as one: those of
// them that any rank uses.
void Sharing::place_all() {
  capacities_.servers.assign(config_.servers.size(), Rate{});
  has_new_rails_ = false;
  std::set<Ipv4> links_in_use;
  std::map<std::string_view, uint32_t> jobs;
  for (size_t i = 0; i < members_.size(); ++i) {
    Demand& demand = demands_[i];
    demand.job = jobs.emplace(members_[i].job, jobs.size()).first->second;
    demand.ranks_on_port.assign(capacities_.ports.size(), 0);

    std::map<uint32_t, OnServer> servers;
    std::set<Ipv4> own_links;
    for (const Rail& rail : members_[i].rails) {
      demand.ranks_on_port[rail.port] += rail.share;
      const auto link = links_.find(rail.address);
      if (link == links_.end()) continue;
      const auto [server, rate] = link->second;
      OnServer& on = servers.emplace(server, OnServer{server, 0, 0}).first->second;
      on.ranks += rail.share;
      on.links += own_links.insert(rail.address).second ? 1 : 0;
      if (links_in_use.insert(rail.address).second) {
        capacities_.servers[server] = sum(capacities_.servers[server], rate);
      }
    }
    demand.ranks_on_servers.clear();
    for (const auto& [server, on] : servers) demand.ranks_on_servers.push_back(on);
  }
  reallocate();
}

void Sharing::reallocate() {
  const std::vector<Share> shares = allocate(capacities_, policies_, demands_);
  for (size_t i = 0; i < shares.size(); ++i) {
    const std::optional<Share> before = std::exchange(members_[i].share, shares[i]);
    if (before && before->pace != shares[i].pace) {
      actions_.emplace_back(Plan(plan::SetPace{members_[i].id, shares[i].pace}));
    }
  }
}

void Sharing::tick(Time now, const TrafficOf& traffic_of) {
  last_tick_ = now;
  bool has_changed = false;
  for (size_t i = 0; i < members_.size(); ++i) {
    Member& member = members_[i];
    has_changed |=
        member.meter.read(traffic_of(member.id), member.share->allocated, now, demands_[i]);
  }
  if (has_new_rails_) {
    place_all();
  } else if (has_changed) {
    reallocate();
  }
}

Time Sharing::deadline() const {
  const auto count = static_cast<int64_t>(members_.size());
  return count > 1 ? last_tick_ + kContestTick + count * kContestTickPerGroup : kNever;
}

std::string Sharing::bound_name(const Share& share) const {
  switch (share.bound) {
    case Bound::max:
      return tenant_names_[share.bound_index];
    case Bound::port_in:
    case Bound::port_out:
      return config_.ports[share.bound_index].name;
    case Bound::server_out:
    case Bound::server_in:
      return config_.servers[share.bound_index].name;
    default:
      return "";
  }
}

void Sharing::report(Report& report) const {
  struct TenantTotals {
    Total all;
    std::map<std::string, Total> jobs;
  };
  std::map<std::string, TenantTotals> totals;
  for (const Tenant& tenant : config_.tenants) totals[tenant.name] = {};

  for (size_t i = 0; i < members_.size(); ++i) {
    const Member& member = members_[i];
    const Share& share = *member.share;
    const std::string& tenant = tenant_names_[demands_[i].tenant];
    report.rates.push_back({.group = member.id,
                            .tenant = tenant,
                            .job = member.job,
                            .allocated = share.allocated,
                            .achieved = member.meter.achieved(),
                            .bound = share.bound,
                            .bound_name = bound_name(share),
                            .bound_is_shared = share.bound_is_shared,
                            .charged_bytes = member.meter.total().charged_bytes,
                            .limited_seconds = seconds(member.meter.hungry_for()),
                            .held_seconds = seconds(member.meter.total().held)});
    totals[tenant].all.add(share, member.meter);
    totals[tenant].jobs[member.job].add(share, member.meter);
  }

  for (const auto& [name, total] : totals) {
    const TenantPolicy& policy = policies_[tenant_numbers_.at(name)];
    TenantReport& tenant =
        report.tenants.emplace_back(TenantReport{.name = name,
                                                 .weight = policy.weight,
                                                 .min = policy.min,
                                                 .max = policy.max,
                                                 .allocated = total.all.allocated(),
                                                 .achieved = total.all.achieved()});
    for (const auto& [job, part] : total.jobs) {
      tenant.jobs.push_back({job, part.allocated(), part.achieved()});
    }
  }
}

}  // namespace sumbox
