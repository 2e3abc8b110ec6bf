// Windows that follow use, in virtual time.
#include "tests/sim/checks.hpp"

namespace sumbox::sim {
namespace {

Job busy_job(uint32_t tenant, Duration start, uint64_t bytes) {
  return {.ranks = 4, .program = {bulk_all_reduce(bytes)}, .start = start, .tenant = tenant};
}

// With a round trip of 1 ms, so that the window is the limit.
Scenario on_a_small_box(std::vector<Job> jobs) {
  return {.jobs = std::move(jobs),
          .tenants = {{3}, {1}},
          .mtu = 576,
          .buffers = buffers_to_lend(4, 256),
          .latency = 250us};
}

uint32_t window_of(const Report& report, const std::string& job) {
  return std::ranges::find(report.jobs, job, &JobReport::job)->window;
}

TEST_CASE("rule: an idle group holds only the least window, and gets a wide one back at once") {
  Scenario scenario = on_a_small_box({busy_job(0, 0s, kMiB)});
  scenario.jobs[0].program.push_back(bulk_all_reduce(kMiB));
  scenario.jobs[0].program[1].compute_before = 5s;
  scenario.lanes = 2;
  scenario.buffers += 256;
  scenario.reports_at = {30ms, 4s};
  const Outcome outcome = survives(scenario);
  CHECK(outcome.reports[0].jobs[0].window == 256);
  CHECK(outcome.reports[1].jobs[0].window == 4);
  CHECK(outcome.reports[1].status.memory_reserved_bytes == buffers_for(4, 4, 2) * 576);
  CHECK(outcome.reports[1].status.buffers_held == 0);
  const RankOutcome& rank = outcome.jobs[0][0];
  const Duration at_best = (kMiB / 448 + 63) / 64 * 1ms;
  CHECK(rank.completed[1] - rank.completed[0] - 5s < at_best + 3ms);
}

TEST_CASE("rule: busy groups borrow by their tenants' weights, and narrowing loses nothing") {
  Scenario scenario = on_a_small_box(
      {busy_job(1, 0s, 2 * kMiB), busy_job(0, 30ms, 2 * kMiB), busy_job(1, 30ms, kMiB)});
  scenario.reports_at = {25ms, 70ms};
  const Outcome outcome = survives(scenario);
  CHECK(window_of(outcome.reports[0], "job0") == 256);
  // 1,944 buffers can be lent, at 6 for each chunk: 243 chunks to one tenant, and 81 to the other.
  CHECK(window_of(outcome.reports[1], "job1") == 224);
  CHECK(window_of(outcome.reports[1], "job0") == 40);
  CHECK(window_of(outcome.reports[1], "job2") == 40);
  CHECK(outcome.drops.at("beyond_window") == 0);
}

TEST_CASE("rule: a group that waits for a late rank does not keep what others need") {
  Scenario scenario = on_a_small_box({busy_job(1, 0s, kMiB), busy_job(0, 100ms, 32 * kMiB)});
  scenario.tenants[0].weight = 1000;
  scenario.jobs[0].quirks[3].late_by = 20s;
  scenario.buffers = buffers_for(4, 256) * 8 / 7 + 60;
  scenario.reports_at = {500ms};
  const Outcome outcome = survives(scenario);
  CHECK(outcome.windows.evictions > 0);
  CHECK(window_of(outcome.reports[0], "job1") == 256);
  CHECK(outcome.jobs[0][0].regroups == 0);
  // 37 round trips, and a query's longest interval to notice. One at a time would add 64 more.
  CHECK(outcome.jobs[0][0].completed[0] < 20s + 150ms);
}

TEST_CASE("a new group starts though all that can be lent is lent") {
  Job wide{.ranks = 200, .program = {all_reduce(1)}, .start = 30ms};
  const Outcome outcome = survives(on_a_small_box({busy_job(0, 0s, 4 * kMiB), wide}));
  CHECK(*outcome.jobs[1][0].started < 100ms);
}

TEST_CASE("300 idle groups leave another tenant its speed") {
  Scenario scenario = bulk(4, 32 * kMiB);
  scenario.tenants = {{}, {}};
  scenario.buffers = 512 * kMiB / 9000;
  scenario.latency = 100us;
  scenario.jobs[0].start = 4s;
  const Duration alone = survives(scenario).time_of();
  // They have been busy, as a framework's groups are when it sets them up.
  scenario.jobs.resize(301,
                       {.program = {bulk_all_reduce(32 * kKiB), all_reduce(1, 5s)}, .tenant = 1});
  CHECK(seconds(alone) / seconds(survives(scenario).time_of()) > 0.99);
}

}  // namespace
}  // namespace sumbox::sim
