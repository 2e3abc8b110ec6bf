// Times allocate() for 1,000 groups of 8 ranks on 256 servers and 8 ports, in several arrangements.
#include <fmt/core.h>

#include <algorithm>
#include <random>

#include "control/rates/allocate.hpp"

using namespace sumbox;

namespace {

constexpr uint32_t kGroups = 1000;
constexpr uint32_t kRanks = 8;
constexpr uint32_t kServers = 256;
constexpr uint32_t kPorts = 8;
constexpr int kRuns = 21;

struct Arrangement {
  uint32_t tenants;
  uint32_t jobs;
  // The rest each want a little, and each a different amount, which is the most work.
  uint32_t hungry_percent;
};

std::vector<Demand> demands_for(const Arrangement& arrangement, std::mt19937& random) {
  std::vector<Demand> demands;
  for (uint32_t group = 0; group < kGroups; ++group) {
    const uint32_t job = group % arrangement.jobs;
    const bool is_hungry = random() % 100 < arrangement.hungry_percent;
    Demand demand{.tenant = job % arrangement.tenants,
                  .job = job,
                  .shape = {kRanks, 8896, 1024, 1, 4},
                  .max_in_flight = 256,
                  .ranks_on_port = std::vector<double>(kPorts),
                  .bits_per_second = is_hungry ? kNoLimit : 1e6 + random() % 500'000'000,
                  .is_active = true};
    const uint32_t first = random() % kServers;
    for (uint32_t rank = 0; rank < kRanks; ++rank) {
      ++demand.ranks_on_port[random() % kPorts];
      demand.ranks_on_servers.push_back({(first + rank) % kServers, 1});
    }
    demands.push_back(std::move(demand));
  }
  return demands;
}

void measure(const Arrangement& arrangement) {
  std::mt19937 random(1);
  Capacities capacities{std::vector<PortCapacity>(kPorts, {{100'000'000'000}, 4096})};
  while (capacities.servers.size() < kServers)
    capacities.servers.push_back({1'000'000'000 * (1 + random() % 25)});
  std::vector<TenantPolicy> policies(arrangement.tenants);
  for (TenantPolicy& policy : policies) {
    policy = {1.0 + random() % 8, {random() % 100'000'000}, {1'000'000'000'000}};
  }
  const std::vector<Demand> demands = demands_for(arrangement, random);

  std::vector<double> milliseconds;
  double reserved = 0;
  for (int run = 0; run < kRuns; ++run) {
    const Time start = std::chrono::steady_clock::now();
    const std::vector<Share> shares = allocate(capacities, policies, demands);
    milliseconds.push_back(1e3 * seconds(std::chrono::steady_clock::now() - start));
    reserved = 0;
    for (const Share& share : shares)
      reserved += static_cast<double>(share.reserved.bits_per_second);
  }
  std::ranges::sort(milliseconds);
  fmt::print("{:7} {:5} {:6}% {:10.2f} {:11.2f} {:7.0f}\n", arrangement.tenants, arrangement.jobs,
             arrangement.hungry_percent, milliseconds[kRuns / 2], milliseconds.back(),
             reserved / 1e9);
}

}  // namespace

int main() {
  fmt::print("tenants  jobs  hungry  median ms  slowest ms  Gbit/s\n");
  for (const auto& [tenants, jobs] : {std::pair(1U, 1U), {1, 1000}, {10, 125}, {1000, 1000}}) {
    for (const uint32_t hungry_percent : {100, 50, 0}) measure({tenants, jobs, hungry_percent});
  }
}
