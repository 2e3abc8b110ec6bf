// What the named scenarios share.
#pragma once

#include <doctest/doctest.h>
#include <fmt/format.h>

#include "tests/sim/simulation.hpp"

namespace sumbox::sim {

inline Outcome run_cleanly(const Scenario& scenario) {
  Outcome outcome = simulate(scenario);
  REQUIRE_MESSAGE(outcome.faults.empty(), fmt::format("{}", fmt::join(outcome.faults, "\n")));
  return outcome;
}

inline Scenario bulk(uint32_t ranks, uint64_t bytes) {
  return {.jobs = {{.ranks = ranks, .program = {bulk_all_reduce(bytes)}}}};
}

// How much of `rate` the first job's tensors fill, on each rank.
inline double share_of(Rate rate, const Scenario& scenario, const Outcome& outcome) {
  uint64_t bytes = 0;
  for (const Collective& collective : scenario.jobs[0].program) bytes += collective.what.count * 4;
  return seconds(rate.time_for(bytes)) / seconds(outcome.time_of());
}

inline bool mentions(const RankOutcome& rank, std::initializer_list<const char*> words) {
  return rank.failure && std::ranges::all_of(words, [&](const char* word) {
           return rank.failure->text.find(word) != std::string::npos;
         });
}

}  // namespace sumbox::sim
