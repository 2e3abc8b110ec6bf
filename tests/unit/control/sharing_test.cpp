#include <doctest/doctest.h>

#include <random>

#include "control/admission.hpp"
#include "control/allocate.hpp"

namespace sumbox {
namespace {

Demand demand_of(const std::vector<uint32_t>& ranks_on_port, bool is_active = true) {
  uint32_t ranks = 0;
  for (const uint32_t count : ranks_on_port) ranks += count;
  return {{ranks, 8896, 1024, 1, 4}, {ranks_on_port.begin(), ranks_on_port.end()}, 1024, is_active};
}

TEST_CASE("active groups split a port equally, and an idle one takes nothing from them") {
  const std::vector<PortCapacity> port = {{Rate{1'000'000'000}, 600}};
  const auto paces =
      allocate(port, std::vector{demand_of({2}), demand_of({4}), demand_of({4}, false)});
  CHECK(paces[0].rate.bits_per_second == doctest::Approx(490e6));
  CHECK(paces[1].rate.bits_per_second == doctest::Approx(490e6));
  CHECK(paces[2].rate.bits_per_second == doctest::Approx(980e6 / 3));
  CHECK(paces[0].max_in_flight == 100);
}

TEST_CASE("no port is ever promised more than its rate") {
  std::mt19937 random(1);
  for (int trial = 0; trial < 500; ++trial) {
    std::vector<PortCapacity> ports(1 + random() % 4);
    for (PortCapacity& port : ports) port = {Rate{1'000'000 * (1 + random() % 100'000)}, 4096};
    std::vector<Demand> demands(1 + random() % 8);
    for (Demand& demand : demands) {
      std::vector<uint32_t> ranks(ports.size());
      for (uint32_t rank = random() % 9; rank < 9; ++rank) ++ranks[random() % ranks.size()];
      demand = demand_of(ranks);
    }
    const std::vector<Pace> paces = allocate(ports, demands);
    for (size_t port = 0; port < ports.size(); ++port) {
      double load = 0;
      for (size_t i = 0; i < demands.size(); ++i) {
        load += 1.0 * paces[i].rate.bits_per_second * demands[i].ranks_on_port[port] /
                demands[i].shape.ranks;
      }
      CHECK(load < ports[port].rate.bits_per_second);
    }
  }
}

TEST_CASE("the default memory takes 100 groups of 4, and all of it comes back") {
  const Tenant tenant;
  Admission admission(512 * kMiB / 9216, 9216);
  std::vector<Admission::Grant> grants(100, {&tenant, 4});
  for (Admission::Grant& grant : grants) {
    REQUIRE_FALSE(admission.admit(grant).has_value());
    admission.widen(grant, 8896);
    REQUIRE(admission.reserved_bytes() <= 512 * kMiB);
  }
  CHECK(grants.front().window == 1024);
  for (const Admission::Grant& grant : grants) admission.release_memory(grant);
  CHECK(admission.reserved_bytes() == 0);
}

TEST_CASE("a tenant's groups stay within its max_memory") {
  const Tenant tenant{.name = "vision", .max_memory = 1'000'000};
  Admission admission(1'000'000, 1000);
  std::optional<std::string> refusal;
  for (Admission::Grant grant{&tenant, 8}; !(refusal = admission.admit(grant));
       grant = {&tenant, 8}) {
    admission.widen(grant, 896);
  }
  CHECK(admission.reserved_bytes() <= 1'000'000);
  CHECK(admission.reserved_bytes() > 1'000'000 - 40'000);
  CHECK(refusal->find("vision's max_memory") != std::string::npos);
}

}  // namespace
}  // namespace sumbox
