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
  for (const Call& collective : scenario.jobs[0].program) bytes += collective.what.count * 4;
  return seconds(rate.time_for(bytes)) / seconds(outcome.time_of());
}

inline bool mentions(const RankOutcome& rank, std::initializer_list<const char*> words) {
  return rank.failure && std::ranges::all_of(words, [&](const char* word) {
           return rank.failure->text.find(word) != std::string::npos;
         });
}

// Four ranks on 1 Gbit/s links that take a step every 100 ms.
inline Scenario steps(int count, uint32_t boxes) {
  Call step = bulk_all_reduce(64 * kKiB);
  step.compute_before = 100ms;
  return {.jobs = {{.ranks = 4, .program = std::vector(count, step)}},
          .boxes = boxes,
          .rank_rate = gigabits(1)};
}

// With every result right, on every rank.
inline Outcome survives(const Scenario& scenario) {
  Outcome outcome = run_cleanly(scenario);
  for (const RankOutcome& rank : outcome.jobs[0])
    REQUIRE_MESSAGE(!rank.failure.has_value(), rank.failure.value_or(Failure()).text);
  REQUIRE(outcome.struck.size() == scenario.strikes.size());
  return outcome;
}

inline Duration longest_step(const Outcome& outcome) {
  const std::vector<Duration>& ends = outcome.jobs[0][0].completed;
  Duration longest{};
  for (size_t i = 1; i < ends.size(); ++i) longest = std::max(longest, ends[i] - ends[i - 1]);
  return longest;
}

// How many of the lines have those words.
inline size_t lines_with(const std::vector<std::string>& lines, std::string_view words) {
  return std::ranges::count_if(
      lines, [&](const std::string& line) { return line.find(words) != std::string::npos; });
}

}  // namespace sumbox::sim
