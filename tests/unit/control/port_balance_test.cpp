#include "control/groups/port_balancer.hpp"

#include <doctest/doctest.h>

#include <algorithm>
#include <random>
#include <vector>

namespace sumbox {
namespace {

using LoadsByGroup = std::vector<std::vector<RailLoad>>;

std::vector<double> balanced_loads(const std::vector<double>& capacities, LoadsByGroup& groups) {
  balance_ports(capacities, std::vector<std::span<RailLoad>>(groups.begin(), groups.end()));
  std::vector<double> loads(capacities.size());
  for (const auto& rails : groups) {
    for (const RailLoad& rail : rails) loads[rail.port] += rail.load;
  }
  return loads;
}

TEST_CASE("ports are loaded in the ratio of their capacities") {
  LoadsByGroup groups = {std::vector<RailLoad>(10, {1, 0b111, 0})};
  CHECK(balanced_loads({10, 40, 50}, groups) == std::vector<double>{1, 4, 5});
}

TEST_CASE("each group is spread, even where the total is level already") {
  LoadsByGroup groups = {std::vector<RailLoad>(4, {1, 0b11, 0}),
                         std::vector<RailLoad>(4, {1, 0b11, 1})};
  CHECK(balanced_loads({10, 10}, groups) == std::vector<double>{4, 4});
  CHECK(std::ranges::count(groups[0], 0, &RailLoad::port) == 2);
}

TEST_CASE("a port that is down is emptied of the rails that have another") {
  LoadsByGroup groups = {{{1, 0b11, 0}, {2, 0b01, 0}}};
  CHECK(balanced_loads({0, 10}, groups) == std::vector<double>{2, 1});
}

TEST_CASE("a rail goes only where it reaches, and a balance is left as it is") {
  std::mt19937 random(1);
  for (int trial = 0; trial < 300; ++trial) {
    std::vector<double> capacities(2 + random() % 5);
    for (double& capacity : capacities) capacity = 1.0 + random() % 100;
    LoadsByGroup groups(1 + random() % 4);
    for (auto& rails : groups) {
      for (size_t count = 1 + random() % 8; count > 0; --count) {
        const uint8_t port = random() % capacities.size();
        rails.push_back({1.0 + random() % 10, static_cast<uint32_t>(random()) | 1U << port, port});
      }
    }
    const std::vector<double> loads = balanced_loads(capacities, groups);
    for (const auto& rails : groups) {
      for (const RailLoad& rail : rails) CHECK((rail.reaches >> rail.port & 1) == 1);
    }
    CHECK(balanced_loads(capacities, groups) == loads);
  }
}

}  // namespace
}  // namespace sumbox
