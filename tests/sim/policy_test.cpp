// Rate policy in virtual time, on one port of 1 Gbit/s behind a switch that queues.
#include "tests/sim/checks.hpp"

namespace sumbox::sim {
namespace {

constexpr Rate kPort = gigabits(1);
constexpr uint64_t kStep = 16 * chunk_bytes_for(9000);

// Sums steps, several at a time, until it is killed.
Job stream(uint32_t tenant, uint32_t ranks, Duration lasts, Kind kind = Kind::all_reduce) {
  Call step = kind == Kind::all_reduce ? bulk_all_reduce(kStep) : all_reduce(kStep / 4);
  step.what.kind = kind;
  const uint64_t steps = lasts / kPort.time_for(kStep * (copies(kind) ? 1 : ranks));
  Job job{.ranks = ranks, .program = std::vector(steps, step), .most_pending = 8, .tenant = tenant};
  job.quirks[0].killed_at = lasts;
  return job;
}

Scenario on_a_full_port(std::vector<TenantPolicy> tenants, std::vector<Job> jobs) {
  return {.jobs = std::move(jobs), .tenants = std::move(tenants), .port_rate = kPort};
}

// Runs it, and counts the bytes of each job's contributions as they leave the ranks.
class Trial {
 public:
  explicit Trial(Scenario scenario) {
    scenario.drops = [this](const Sighting& seen) {
      if (!seen.to_rank)
        sent_[job_at(seen.from)].emplace_back(seen.elapsed, bytes_on_link(seen.bytes));
      return false;
    };
    outcome = run_cleanly(scenario);
  }

  double part_of_port(size_t job, Duration from, Duration to) const {
    uint64_t bytes = 0;
    for (const auto& [at, size] : sent_.at(job)) bytes += at >= from && at < to ? size : 0;
    return seconds(kPort.time_for(bytes)) / seconds(to - from);
  }

  // Of a job whose collectives each follow the last by `gap`.
  Duration slowest_collective(size_t job, Duration gap) const {
    const std::vector<Duration>& ends = outcome.jobs[job][0].completed;
    Duration slowest{};
    for (size_t i = 1; i < ends.size(); ++i)
      slowest = std::max(slowest, ends[i] - ends[i - 1] - gap);
    return slowest;
  }

  Outcome outcome;

 private:
  std::map<size_t, std::vector<std::pair<Duration, uint64_t>>> sent_;
};

doctest::Approx near(double part, double within = 0.025) {
  return doctest::Approx(part).scale(0).epsilon(within);
}

TEST_CASE("weights hold across lanes, and a tenant gains nothing by more jobs or ranks") {
  Scenario scenario =
      on_a_full_port({{3}, {1}}, {stream(0, 2, 300ms), stream(1, 3, 300ms), stream(1, 8, 300ms)});
  scenario.lanes = 3;
  const Trial trial(scenario);
  CHECK(trial.part_of_port(0, 50ms, 300ms) == near(0.735));
  CHECK(trial.part_of_port(1, 50ms, 300ms) == near(0.1225, 0.04));
  CHECK(trial.part_of_port(2, 50ms, 300ms) == near(0.1225, 0.04));
}

TEST_CASE("rule: a change of min or max shows soon, even from a standstill") {
  Scenario scenario =
      on_a_full_port({{.max = {1000}}, {9}}, {stream(0, 2, 450ms), stream(1, 2, 450ms)});
  scenario.policy_changes = {{100ms, {{.min = gigabits(0.6)}, {9}}},
                             {350ms, {{.max = gigabits(0.2)}, {0.001}}}};
  const Trial trial(scenario);
  CHECK(trial.part_of_port(1, 10ms, 100ms) == near(0.98));
  CHECK(trial.part_of_port(0, 300ms, 350ms) == near(0.6));
  CHECK(trial.part_of_port(0, 370ms, 450ms) == near(0.2, 0.03));
  CHECK(trial.part_of_port(1, 370ms, 450ms) == near(0.78));
}

TEST_CASE("a job that returns from computing has its share within milliseconds") {
  constexpr uint64_t kGradient = 512 * kKiB;
  Job training{.program = std::vector(12, bulk_all_reduce(kGradient))};
  for (Call& step : training.program) step.compute_before = 13ms;
  Scenario scenario = on_a_full_port({{3}, {1}}, {training, stream(1, 3, 330ms)});
  // The slowest step depends on where in the allocator's tick it starts, so one seed says little.
  for (scenario.seed = 1; scenario.seed <= 6; ++scenario.seed) {
    const Trial trial(scenario);
    const Duration at_its_share = gigabits(0.735).time_for(2 * kGradient);
    CHECK(trial.slowest_collective(0, 13ms) < at_its_share + 4ms);
    CHECK(trial.part_of_port(0, 20ms, 270ms) + trial.part_of_port(1, 20ms, 270ms) > 0.9);
  }
}

TEST_CASE("a job that has long been idle keeps to its share from its first milliseconds") {
  // It falls asleep alone, when the whole port was its own.
  Job sleeper{.program = {bulk_all_reduce(kStep), bulk_all_reduce(4 * kMiB)}, .tenant = 1};
  sleeper.program[1].compute_before = 5s;
  Job steady = stream(0, 2, 300ms);
  steady.start = 4900ms;
  const Trial trial(on_a_full_port({{3}, {1}}, {sleeper, steady}));
  CHECK(trial.part_of_port(0, 5010ms, 5040ms) == near(0.245, 0.1));
  CHECK(trial.part_of_port(1, 5010ms, 5040ms) == near(0.735, 0.05));
}

TEST_CASE("what a job with a slow link cannot use goes to the other") {
  Job slow = stream(0, 2, 200ms);
  slow.quirks[1].rate = gigabits(0.1);
  const Trial trial(on_a_full_port({{3}, {1}}, {slow, stream(1, 2, 200ms)}));
  CHECK(trial.part_of_port(0, 60ms, 200ms) == near(0.2));
  CHECK(trial.part_of_port(1, 60ms, 200ms) > 0.74);
}

TEST_CASE("rule: a small collective does not queue behind bulk") {
  const Job small{.ranks = 4, .program = std::vector(150, all_reduce(1024, 2ms)), .start = 70ms};
  const Duration idle = Trial(on_a_full_port({{}}, {small})).slowest_collective(0, 2ms);
  // One at a time, so that every job keeps starting anew.
  Job bulk{.ranks = 3, .program = std::vector(12, bulk_all_reduce(512 * kKiB)), .tenant = 1};
  Scenario scenario = on_a_full_port({{}, {}}, {small, bulk, bulk, bulk});
  SUBCASE("of another tenant") {}
  SUBCASE("of its own tenant, at its max") {
    scenario.jobs[0].tenant = 1;
    scenario.tenants[1].max = gigabits(0.5);
  }
  const Duration beside = Trial(scenario).slowest_collective(0, 2ms);
  MESSAGE("µs idle, and beside bulk: ", idle / 1us, ", ", beside / 1us);
  CHECK(beside < idle + 1ms);
}

TEST_CASE("rule: long collectives drain the queue that they share") {
  const Job small{.ranks = 4, .program = std::vector(150, all_reduce(1024, 2ms)), .start = 70ms};
  const Job bulk{.ranks = 3, .program = std::vector(3, bulk_all_reduce(2 * kMiB)), .tenant = 1};
  const Trial trial(on_a_full_port({{}, {}}, {small, bulk, bulk, bulk}));
  // Limits in flight cannot do it, since delay takes none of them below this.
  CHECK(trial.slowest_collective(0, 2ms) < kPort.time_for(256 * kKiB));
}

TEST_CASE("rule: a broadcast's copies count on the way out") {
  Scenario scenario =
      on_a_full_port({{}, {}}, {stream(0, 5, 100ms, Kind::broadcast), stream(1, 2, 100ms)});
  scenario.multicast_lasts = 0s;
  const Trial trial(scenario);
  const Duration start = *trial.outcome.jobs[0][0].started;
  // It brings in one copy for every four that it takes out, and five headers.
  CHECK(trial.part_of_port(0, start + 20ms, start + 90ms) == near(0.49 / 4 * 1.055, 0.06));
  CHECK(trial.part_of_port(1, start + 20ms, start + 90ms) == near(0.49, 0.04));
}

TEST_CASE("rule: a lost result is sent again, however long the next must wait") {
  Scenario scenario =
      on_a_full_port({{.max = {10'000}}}, {{.program = {bulk_all_reduce(kStep / 8)}}});
  scenario.drops = [copies = 0](const Sighting& seen) mutable {
    return seen.header.type == PacketType::result && seen.to_rank == 1 && ++copies == 1;
  };
  scenario.reconnect_timeout = 0s;  // a replay would hide the loss
  CHECK(simulate(scenario).faults.empty());
}

}  // namespace
}  // namespace sumbox::sim
