#include "control/groups/port_balancer.hpp"

#include <algorithm>
#include <limits>

namespace sumbox {
namespace {

constexpr Duration kBalanceInterval = 100ms;
constexpr int kMostPasses = 8;
// Below 1, so that a group may unsettle the total to level itself. Another then restores it.
constexpr double kWeightOfTotal = 0.5;
constexpr double kLeastGain = 0.999;  // so that rounding moves nothing

// The sum over the ports of load squared over capacity is least when loads follow capacities. This
// is what a rail adds to that sum, for each unit of its own load, beside the others on a port.
double cost_of(double own, double others, double capacity) {
  return capacity > 0 ? (2 * others + own) / capacity : std::numeric_limits<double>::infinity();
}

bool improve(std::span<const double> capacities, std::span<RailLoad> rails,
             std::vector<double>& total) {
  std::vector<double> own(capacities.size());
  for (const RailLoad& rail : rails) own[rail.port] += rail.load;

  bool moved = false;
  for (RailLoad& rail : rails) {
    own[rail.port] -= rail.load;
    total[rail.port] -= rail.load;
    const auto cost_on = [&](size_t port) {
      return cost_of(rail.load, own[port], capacities[port]) +
             kWeightOfTotal * cost_of(rail.load, total[port], capacities[port]);
    };
    for (size_t port = 0; port < capacities.size(); ++port) {
      if ((rail.reaches >> port & 1) == 0 || cost_on(port) >= cost_on(rail.port) * kLeastGain)
        continue;
      rail.port = port;
      moved = true;
    }
    own[rail.port] += rail.load;
    total[rail.port] += rail.load;
  }
  return moved;
}

}  // namespace

void balance_ports(std::span<const double> capacities,
                   std::span<const std::span<RailLoad>> groups) {
  std::vector<double> total(capacities.size());
  for (const std::span<RailLoad> rails : groups) {
    for (const RailLoad& rail : rails) total[rail.port] += rail.load;
  }
  bool moved = true;
  for (int pass = 0; moved && pass < kMostPasses; ++pass) {
    moved = false;
    for (const std::span<RailLoad> rails : groups) moved |= improve(capacities, rails, total);
  }
}

void PortBalancer::set_link(size_t port, bool is_up) {
  const bool was_up = (ports_down_ >> port & 1) == 0;
  if (was_up == is_up) return;
  ports_down_ ^= uint32_t{1} << port;
  has_changed_ = true;
  context_.log(!is_up,
               "port " + context_.config.ports[port].name + (is_up ? " is up" : " is down"));
}

bool PortBalancer::on_rail(GroupRecord& group, uint32_t rank, const message::RailState& rail) {
  const std::span<const RailRecord> rails = group.rails.of(rank);
  const bool is_known = rail.index < rails.size();
  if (is_known && rails[rail.index].state == rail) return true;
  has_changed_ = true;
  return group.rails.update(rank, rail, !group.roster.member(rank)->ready, context_.config);
}

std::vector<double> PortBalancer::port_rates() const {
  std::vector<double> rates;
  rates.reserve(context_.resources.ports.size());
  for (const PortCapacity& port : context_.resources.ports)
    rates.push_back(known_or_common(port.rate));
  return rates;
}

void PortBalancer::tick(GroupTable& groups, RateAllocator& allocator) {
  if (!has_changed_ || context_.now < next_balance_) return;
  has_changed_ = false;
  next_balance_ = context_.now + kBalanceInterval;

  std::vector<double> rates = port_rates();
  std::vector<GroupRecord*> running;
  std::vector<std::vector<RailLoad>> loads;
  for (auto& [id, group] : groups.all()) {
    if (group.state != GroupRecord::State::running) continue;
    group.rails.share_out(rates);
    allocator.set_rails(id, group.loaded_rails());
    running.push_back(&group);
    loads.push_back(group.rails.loads(std::ranges::max(rates)));
  }
  for (size_t port = 0; port < rates.size(); ++port) {
    if ((ports_down_ >> port & 1) != 0) rates[port] = 0;
  }
  balance_ports(rates, std::vector<std::span<RailLoad>>(loads.begin(), loads.end()));
  for (size_t i = 0; i < running.size(); ++i) {
    for (const auto& [rank, move] : running[i]->rails.adopt(loads[i])) {
      if (const auto connection = running[i]->roster.member(rank)->connection)
        context_.send({*connection}, move);
    }
  }
}

}  // namespace sumbox
