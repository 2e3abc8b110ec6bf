// Each cause that `why` names from what the lanes measure, provoked in virtual time.
#include "report/why/diagnosis.hpp"
#include "tests/sim/checks.hpp"

namespace sumbox::sim {
namespace {

// Four ranks on 1 Gbit/s links, whose rates the box is not told.
Scenario training(int steps, uint64_t bytes, Duration compute = {}) {
  Call step = bulk_all_reduce(bytes);
  step.compute_before = compute;
  return {.jobs = {{.ranks = 4, .program = std::vector(steps, step)}},
          .lanes = 2,
          .rank_rate = gigabits(1)};
}

// Over 100 ms, once the job has settled.
Diagnosis why(Scenario scenario) {
  scenario.reports_at = {100ms, 125ms, 150ms, 175ms, 200ms};
  Outcome outcome = run_cleanly(scenario);
  Samples samples;
  for (Report& report : outcome.reports) {
    samples.push_back(std::make_shared<Report>(std::move(report)));
  }
  return diagnose(samples, {samples.front()->jobs.at(0).job});
}

Finding check_names(const Diagnosis& diagnosis, Cause cause, double share) {
  INFO(describe(diagnosis));
  const auto found = std::ranges::find(diagnosis.findings, cause, &Finding::cause);
  REQUIRE(found != diagnosis.findings.end());
  CHECK(std::abs(found->share - share) < 0.06);
  return *found;
}

TEST_CASE("why: a job that computes for 8 ms of every 10") {
  const Diagnosis diagnosis = why(training(25, 250'000, 8ms));
  check_names(diagnosis, Cause::job, 0.8);
  CHECK(std::ranges::count(diagnosis.findings, Cause::late_rank, &Finding::cause) == 0);
}

TEST_CASE("why: a rank that is 2 ms late in every step of 10") {
  Scenario scenario = training(25, 250'000, 6ms);
  scenario.jobs[0].quirks[2].late_by = 2ms;
  const Finding late = check_names(why(scenario), Cause::late_rank, 0.2);
  CHECK(late.rank == 2);
  CHECK(late.host == "gpu2");
}

TEST_CASE("why: small collectives, one at a time") {
  Scenario scenario = training(300, 64);
  scenario.latency = 250us;
  CHECK(check_names(why(scenario), Cause::job, 1).summary.find("round trip") != std::string::npos);
}

TEST_CASE("why: one slow link, whose rank is not called late") {
  for (const uint64_t bytes : {uint64_t{200'000}, uint64_t{4'000'000}}) {
    Scenario scenario = training(8'000'000 / bytes, bytes);
    scenario.jobs[0].quirks[1].rate = gigabits(0.2);
    CHECK(check_names(why(scenario), Cause::worker_link, 1).rank == 1);
  }
}

TEST_CASE("why: a port, which the box can name only if it knows the rate") {
  Scenario scenario = training(1, 8 * kMiB);
  scenario.port_rate = gigabits(1);
  CHECK(check_names(why(scenario), Cause::box_port, 1).port == "p0");
  scenario.knows_port_rate = false;
  check_names(why(scenario), Cause::network, 1);
}

TEST_CASE("why: results lost on their way to one rank") {
  Scenario scenario = training(1, 32 * kMiB);
  scenario.drops = [count = 0](const Sighting& seen) mutable {
    return seen.header.type == PacketType::result && seen.to_rank == 3 && ++count % 20 == 0;
  };
  CHECK(check_names(why(scenario), Cause::loss, 1).rank == 3);
}

TEST_CASE("why: too little memory for the distance") {
  Scenario scenario = training(1, 8 * kMiB);
  scenario.buffers = buffers_to_lend(4, 16);
  scenario.latency = 500us;
  check_names(why(scenario), Cause::window, 1);
}

}  // namespace
}  // namespace sumbox::sim
