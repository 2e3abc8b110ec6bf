// Ranks that pause, cables that are out, and boxes that are late, in virtual time.
#include "tests/sim/checks.hpp"

namespace sumbox::sim {
namespace {

TEST_CASE("rule: a rank that is silent for less than the timeout is named, and waited for") {
  for (const Duration lasts : {10s, 15s, 50s}) {
    for (const auto absence : {&Quirks::pause, &Quirks::cable_out}) {
      Scenario scenario = steps(10, 1);
      scenario.jobs[0].quirks[2].*absence = Outage{0, 350ms, 350ms + lasts};
      const Outcome outcome = survives(scenario);
      const RankOutcome& other = outcome.jobs[0][0];
      CHECK(longest_step(outcome) < lasts + 2s);
      CHECK(*other.first_warned < 350ms + 8s);
      CHECK(lines_with(other.warnings, "rank 2 (gpu2) has been silent") == 1);
      CHECK(other.warnings.size() == 2);
      CHECK(lines_with(outcome.log, "resumed") == 1);
      CHECK(lines_with(outcome.log, "failed") == 0);
    }
  }
}

TEST_CASE("a silent rank is given up at the rank timeout, whatever the reconnect timeout") {
  for (const Duration timeout : {20s, 60s, 300s}) {
    Scenario scenario = steps(10, 1);
    scenario.rank_timeout = timeout;
    scenario.reconnect_timeout = 30s;
    scenario.jobs[0].quirks[2].cut_off_at = 350ms;
    const RankOutcome other = run_cleanly(scenario).jobs[0][0];
    CHECK(mentions(other, {"rank 2 (gpu2) has been silent", "(SUMBOX_RANK_TIMEOUT)"}));
    CHECK(other.failure.value().status == Status::rank_lost);
    CHECK(std::chrono::abs(*other.ended - timeout) < 1500ms);
  }
}

TEST_CASE("a rank whose data cable is out, under a live control connection, is waited for") {
  Scenario scenario = steps(10, 1);
  scenario.jobs[0].quirks[2].nic_outage = {0, 350ms, 30s};
  const Outcome outcome = survives(scenario);
  CHECK(lines_with(outcome.jobs[0][0].warnings, "rank 2 (gpu2) cannot exchange data") == 1);
  CHECK(longest_step(outcome) < 31s);
}

TEST_CASE("a whole job may be suspended for longer than every timeout") {
  Scenario scenario = steps(10, 1);
  for (uint32_t rank = 0; rank < 4; ++rank) scenario.jobs[0].quirks[rank].pause = {0, 350ms, 5min};
  SUBCASE("as it runs") {}
  SUBCASE("as it waits for its box") { scenario.strikes = {{.after = 250ms, .lasts = 5min}}; }
  CHECK(lines_with(survives(scenario).log, "failed") == 0);
}

TEST_CASE("a rank that is killed while it is stopped is not waited for") {
  Scenario scenario = steps(10, 1);
  scenario.jobs[0].quirks[2] = {.killed_at = 15s, .pause = Outage{0, 350ms, 5min}};
  const RankOutcome other = run_cleanly(scenario).jobs[0][0];
  CHECK(mentions(other, {"rank 2 (gpu2) fell silent, and then died"}));
  CHECK(*other.ended < 19s);
}

TEST_CASE("the restart of a job is not failed for the rank that it lost") {
  Scenario scenario = steps(10, 1);
  scenario.jobs[0].name = "same";
  scenario.jobs.push_back(scenario.jobs[0]);
  scenario.jobs[0].quirks[2].pause = {0, 350ms, 5min};
  for (uint32_t rank = 0; rank < 4; ++rank) scenario.jobs[0].quirks[rank].killed_at = 15s;
  scenario.jobs[1].start = 16s;
  scenario.jobs[1].quirks[2].cable_out = {0, 0s, 8s};  // so that the group is long in forming
  const Outcome outcome = simulate(scenario);
  for (const RankOutcome& rank : outcome.jobs[1]) CHECK(rank.completed.size() == 10);
}

TEST_CASE("the rank that is given up is the one that is still missing") {
  Scenario scenario = steps(10, 1);
  scenario.jobs[0].quirks[1].pause = {0, 350ms, 15s};
  scenario.jobs[0].quirks[3].cut_off_at = 3s;
  const RankOutcome other = simulate(scenario).jobs[0][0];
  CHECK(mentions(other, {"rank 3 of 4 did not come back", "(SUMBOX_RANK_TIMEOUT)"}));
  CHECK_FALSE(mentions(other, {"rank 1"}));
}

TEST_CASE("rule: ranks that are told different chunk sizes do not start") {
  Scenario scenario = steps(1, 1);
  scenario.reconnect_timeout = 1s;
  scenario.rewrites = [](uint32_t rank, Message& message) {
    if (auto* start = std::get_if<message::Start>(&message); start != nullptr && rank == 2)
      start->chunk_bytes -= Shape::kChunkStep;
  };
  CHECK_FALSE(simulate(scenario).jobs[0][2].started.has_value());
}

TEST_CASE("a rank that falls silent while its group forms has the same time") {
  Scenario scenario = steps(1, 1);
  scenario.jobs[0].quirks[2].pause = {0, 500us, 30s};
  scenario.latency = 1ms;
  CHECK(survives(scenario).jobs[0][0].started > 30s);

  scenario.rank_timeout = 20s;
  const RankOutcome other = simulate(scenario).jobs[0][0];
  CHECK(mentions(other, {"rank 2 (gpu2) fell silent while the group was forming"}));
  CHECK(*other.ended < 21s);
}

TEST_CASE("a rank that pauses in its probes finds another port, if the first has died since") {
  Scenario scenario = steps(1, 1);
  scenario.ports = 2;
  scenario.latency = 1ms;
  scenario.port_outage = {0, 1s};
  scenario.jobs[0].quirks[0].pause = {0, 1ms, 3s};
  CHECK(survives(scenario).jobs[0][0].started > 3s);
}

TEST_CASE("rule: a first join waits for a box that is starting") {
  Scenario scenario = steps(1, 1);
  scenario.strikes = {{.lasts = 40s}};
  const RankOutcome rank = survives(scenario).jobs[0][0];
  CHECK(*rank.started < 41s);
  CHECK(rank.warnings.at(0).starts_with(
      "waiting up to 60 s for a box: cannot reach the box at box0"));
}

TEST_CASE("a first join that finds no box says so at the reconnect timeout") {
  for (const Duration timeout : {0s, 5s}) {
    Scenario scenario = steps(1, 1);
    scenario.reconnect_timeout = timeout;
    scenario.strikes = {{}};
    const RankOutcome rank = run_cleanly(scenario).jobs[0][0];
    CHECK(mentions(rank, {"cannot reach the box at box0:7400: Connection refused"}));
    CHECK(rank.failure.value().status == Status::unreachable);
    CHECK(std::chrono::abs(*rank.ended - timeout) < 10ms);
  }
}

TEST_CASE("waiting for one box does not get a new job into another that drains") {
  Scenario scenario = steps(1, 2);
  scenario.strikes = {{.box = 0, .lasts = 5s}, {.kind = Strike::Kind::drain, .box = 1}};
  CHECK(*survives(scenario).jobs[0][0].started > 5s);
}

TEST_CASE("rule: a job with all its results closes, though its box dies while telling the ranks") {
  for (const Duration lasts : {Duration(1s), Strike::kForGood}) {
    Scenario scenario = steps(1, 1);
    scenario.strikes = {
        {.counts = messages_of<message::Leave>(), .count = 4, .lasts = lasts, .last_words = 2}};
    const Outcome outcome = survives(scenario);
    const auto ends = std::ranges::minmax(outcome.jobs[0], {}, &RankOutcome::ended);
    CHECK(*ends.min.ended < 1s);  // one had been told,
    CHECK(*ends.max.ended > 1s);  // and one had not
  }
}

TEST_CASE("rule: it closes too if a rank that was told is silent at another box") {
  Scenario scenario = steps(1, 2);
  scenario.strikes = {{.kind = Strike::Kind::cut,
                       .box = 1,
                       .counts = messages_of<message::Join>(),
                       .count = 4,
                       .ranks = 1},
                      {.counts = messages_of<message::Leave>(), .count = 4, .last_words = 1}};
  const auto ranks = survives(scenario).jobs[0];
  CHECK(*ranks[0].ended < 10s);
  CHECK(*ranks[3].ended > 30s);
}

TEST_CASE("rule: nothing that an outsider sends changes a result") {
  Scenario scenario = bulk(3, kMiB);
  scenario.forgery = 1;
  const Outcome outcome = survives(scenario);
  CHECK(outcome.drops.at("bad_checksum") > 100);
}

TEST_CASE("the judge excuses a failure only for a strike that has come") {
  Scenario scenario = steps(10, 1);
  scenario.rank_timeout = 0s;
  scenario.jobs[0].quirks[2].pause = {0, 350ms, 30s};                        // which fails the job
  scenario.strikes = {{.counts = messages_of<message::Why>(), .count = 1}};  // which never comes
  const Outcome outcome = simulate(scenario);
  CHECK(outcome.struck.empty());
  CHECK(outcome.faults.size() == 4);
}

}  // namespace
}  // namespace sumbox::sim
