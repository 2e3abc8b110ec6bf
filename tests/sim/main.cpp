// simulate [--failover] FIRST [LAST]: runs those seeds, and prints each one that breaks a promise.
#include <fmt/core.h>

#include <cstdlib>

#include "tests/sim/simulation.hpp"

namespace sumbox::sim {
namespace {

// Fewer say too little about a share.
constexpr uint64_t kJobsForCaps = 2000;

class Totals {
 public:
  void add(const Outcome& outcome) {
    ++(outcome.faults.empty() ? passed_ : failed_);
    strikes_ += outcome.struck.size();
    forged_ += outcome.network.forged;
    windows_ += outcome.windows;
    for (size_t job = 0; job < outcome.jobs.size(); ++job) {
      ++jobs_;
      local_first_ += outcome.jobs[job][0].block_width > 1;
      regroups_ += outcome.jobs[job][0].regroups;
      errors_ += outcome.jobs[job][0].failure.has_value();
      if (const auto excuse = outcome.excuses[job]) ++excused_[static_cast<size_t>(*excuse)];
    }
  }

  // Says whether the run has passed.
  bool print() const {
    fmt::print("{} strikes, {} replays, and {} of {} jobs that ended in an error\n", strikes_,
               regroups_, errors_, jobs_);
    fmt::print("{} forged packets; windows widened {} times and narrowed {}, with {} evictions\n",
               forged_, windows_.widened, windows_.narrowed, windows_.evictions);
    fmt::print("{} jobs combined on their servers first\n", local_first_);
    bool is_within_caps = true;
    for (size_t i = 0; i < kExcuses.size(); ++i) {
      const double share = static_cast<double>(excused_[i]) / static_cast<double>(jobs_);
      const bool is_over = jobs_ >= kJobsForCaps && share > kExcuses[i].cap;
      fmt::print("excused: {:.2f}% of jobs ({} {:g}%): {}\n", 100 * share,
                 is_over ? "OVER THE CAP OF" : "cap", 100 * kExcuses[i].cap, kExcuses[i].reason);
      is_within_caps &= !is_over;
    }
    fmt::print("seeds: {} passed, {} failed\n", passed_, failed_);
    return failed_ == 0 && passed_ > 0 && is_within_caps;
  }

 private:
  uint64_t passed_ = 0;
  uint64_t failed_ = 0;
  uint64_t jobs_ = 0;
  uint64_t local_first_ = 0;
  uint64_t strikes_ = 0;
  uint64_t regroups_ = 0;
  uint64_t errors_ = 0;
  uint64_t forged_ = 0;
  WindowCounts windows_;
  std::array<uint64_t, kExcuses.size()> excused_{};
};

void print_story(const Outcome& outcome) {
  for (const Hit& hit : outcome.struck)
    fmt::print("  {:.4f} s: box {} is struck\n", seconds(hit.at), hit.strike.box);
  for (const std::string& line : outcome.log) fmt::print("  box 0: {}\n", line);
  for (size_t job = 0; job < outcome.jobs.size(); ++job) {
    for (size_t index = 0; index < std::min<size_t>(outcome.jobs[job].size(), 8); ++index) {
      const RankOutcome& rank = outcome.jobs[job][index];
      fmt::print("  job {} rank {} ends at {:.4f} s with {} results: {}\n", job, index,
                 seconds(rank.ended.value_or(-1s)), rank.completed.size(),
                 rank.failure ? rank.failure->text : "no error");
    }
  }
}

}  // namespace
}  // namespace sumbox::sim

int main(int argc, char** argv) {
  using namespace sumbox::sim;
  const bool with_strikes = argc > 1 && argv[1] == std::string_view("--failover");
  const int seeds = argc - 1 - with_strikes;
  if (seeds < 1 || seeds > 2) {
    fmt::print(stderr, "usage: simulate [--failover] FIRST_SEED [LAST_SEED]\n");
    return 2;
  }
  const uint64_t first = std::strtoull(argv[argc - seeds], nullptr, 10);
  const uint64_t last = std::strtoull(argv[argc - 1], nullptr, 10);
  Totals totals;
  for (uint64_t seed = first; seed <= last; ++seed) {
    const Scenario scenario = with_strikes ? random_failover_scenario(seed) : random_scenario(seed);
    const Outcome outcome = simulate(scenario);
    totals.add(outcome);
    if (!outcome.faults.empty() || first == last) fmt::print("{}", describe(scenario));
    if (first == last) print_story(outcome);
    for (size_t i = 0; i < std::min<size_t>(outcome.faults.size(), 4); ++i)
      fmt::print("  FAULT: {}\n", outcome.faults[i]);
    if (!outcome.faults.empty()) fmt::print("  that was seed {}\n", seed);
    std::fflush(stdout);
  }
  return totals.print() ? 0 : 1;
}
