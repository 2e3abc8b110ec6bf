// simulate FIRST [LAST]: runs those seeds, and prints each one that breaks a promise.
#include <fmt/core.h>

#include <cstdlib>

#include "tests/sim/simulation.hpp"

int main(int argc, char** argv) {
  using namespace sumbox::sim;
  if (argc < 2 || argc > 3) {
    fmt::print(stderr, "usage: simulate FIRST_SEED [LAST_SEED]\n");
    return 2;
  }
  const uint64_t first = std::strtoull(argv[1], nullptr, 10);
  const uint64_t last = std::strtoull(argv[argc - 1], nullptr, 10);
  uint64_t passed = 0;
  uint64_t failed = 0;
  for (uint64_t seed = first; seed <= last; ++seed) {
    const Scenario scenario = random_scenario(seed);
    const Outcome outcome = simulate(scenario);
    ++(outcome.faults.empty() ? passed : failed);
    if (!outcome.faults.empty() || first == last) fmt::print("{}", describe(scenario));
    for (size_t i = 0; i < std::min<size_t>(outcome.faults.size(), 4); ++i)
      fmt::print("  FAULT: {}\n", outcome.faults[i]);
    std::fflush(stdout);
  }
  fmt::print("seeds: {} passed, {} failed\n", passed, failed);
  return failed == 0 && passed > 0 ? 0 : 1;
}
