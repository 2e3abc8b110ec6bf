#include "tests/sim/simulation.hpp"

#include <fmt/core.h>

namespace sumbox::sim {
namespace {

constexpr Duration kHang = 10min;
constexpr uint64_t kMostEventsAtOneTime = 10'000'000;

std::shared_ptr<const std::vector<Workload>> workloads_for(const std::vector<Call>& program,
                                                           uint32_t ranks, Random& random) {
  auto workloads = std::make_shared<std::vector<Workload>>();
  for (const Call& collective : program) workloads->emplace_back(collective, ranks, random);
  return workloads;
}

class World {
 public:
  World(const Scenario& scenario, uint64_t seed)
      : scenario_(scenario), random_(seed), network_(scenario, scheduler_, random_) {
    for (uint32_t box = 0; box < scenario.boxes; ++box)
      machines_.emplace_back(scenario, box, scheduler_, network_, random_);
    for (size_t index = 0; index < scenario.jobs.size(); ++index) {
      const Job& job = scenario.jobs[index];
      const auto shared = workloads_for(job.program, job.ranks, random_);
      for (uint32_t rank = 0; rank < job.ranks; ++rank) {
        auto workloads = std::make_shared<std::vector<Workload>>();
        const bool has_own = job.quirks.contains(rank) && job.quirks.at(rank).program;
        for (size_t i = 0; has_own && i < job.quirks.at(rank).program->size(); ++i) {
          const Call& own = (*job.quirks.at(rank).program)[i];
          const bool is_same = i < job.program.size() && own.what == job.program[i].what;
          workloads->push_back(is_same ? (*shared)[i] : Workload(own, job.ranks, random_));
        }
        ranks_.emplace_back(SimulatedRank::Surroundings{scenario, scheduler_, network_, machines_,
                                                        mailboxes_, random_},
                            index, rank, has_own ? workloads : shared);
      }
    }
  }

  Network& network() { return network_; }

  Outcome run() {
    std::vector<Report> reports;
    for (const Duration at : scenario_.reports_at) {
      scheduler_.after(at, [&] { reports.push_back(machines_[0].box().report()); });
    }
    uint64_t at_one_time = 0;
    for (Time last = scheduler_.now(); scheduler_.elapsed() < kHang &&
                                       at_one_time < kMostEventsAtOneTime &&
                                       scheduler_.run_next();) {
      at_one_time = std::exchange(last, scheduler_.now()) == scheduler_.now() ? at_one_time + 1 : 0;
    }

    Outcome outcome{.network = network_.counts(), .drops = machines_[0].box().drops()};
    outcome.reports = std::move(reports);
    outcome.log = machines_[0].box().log();
    for (const Machine& machine : machines_) {
      std::ranges::copy(machine.faults(), std::back_inserter(outcome.faults));
      std::ranges::copy(machine.struck(), std::back_inserter(outcome.struck));
      outcome.windows += machine.windows();
    }
    auto next = ranks_.begin();
    for (const Job& job : scenario_.jobs) {
      std::vector<RankOutcome>& ranks = outcome.jobs.emplace_back();
      for (uint32_t rank = 0; rank < job.ranks; ++rank) ranks.push_back(next++->outcome());
      std::optional<Excuse>& excused = outcome.excuses.emplace_back();
      for (uint32_t rank = 0; rank < job.ranks; ++rank) {
        const auto [fault, excuse] = judge(scenario_, job, ranks, rank, outcome.struck);
        if (!excused) excused = excuse;
        if (!fault.empty())
          outcome.faults.push_back(
              fmt::format("job {} rank {} {}", outcome.jobs.size() - 1, rank, fault));
      }
    }
    return outcome;
  }

 private:
  const Scenario& scenario_;
  Random random_;
  Scheduler scheduler_;
  Network network_;
  std::deque<Machine> machines_;
  Mailboxes mailboxes_;
  std::deque<SimulatedRank> ranks_;
};

}  // namespace

Duration Outcome::time_of(size_t job) const {
  Duration longest{};
  for (const RankOutcome& rank : jobs[job]) {
    if (!rank.completed.empty()) longest = std::max(longest, rank.completed.back() - *rank.started);
  }
  return longest;
}

Outcome simulate(const Scenario& scenario) {
  World world(scenario, scenario.seed);
  if (scenario.has_stale_packets) {
    // The same group ids, sequence numbers and collectives, with other epochs and other values.
    World before(scenario, ~scenario.seed);
    before.run();
    world.network().replay(before.network().take_recording());
  }
  return world.run();
}

}  // namespace sumbox::sim
