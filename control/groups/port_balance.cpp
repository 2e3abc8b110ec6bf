#include "control/groups/port_balance.hpp"

#include <limits>
#include <vector>

namespace sumbox {
namespace {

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

}  // namespace sumbox
