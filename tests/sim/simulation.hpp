#pragma once

#include "tests/sim/judge.hpp"

namespace sumbox::sim {

struct Outcome {
  // Each way in which a promise was broken: wrong bits, a hang, a bad error, a leak.
  std::vector<std::string> faults;
  std::vector<std::vector<RankOutcome>> jobs;
  std::vector<std::optional<Excuse>> excuses;  // by job
  Network::Counts network;
  WindowCounts windows;
  std::map<std::string, uint64_t> drops;  // these three are the first box's
  std::vector<Report> reports;
  std::vector<std::string> log;
  std::vector<Hit> struck;  // box by box

  // From the job's start to its last result, on its slowest rank.
  Duration time_of(size_t job = 0) const;
};

Outcome simulate(const Scenario& scenario);

}  // namespace sumbox::sim
