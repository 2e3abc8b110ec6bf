// Scenarios in virtual time, so their speeds are exact and do not depend on the machine. Those
// named "rule: ..." are each shown to fail without their rule by scripts/check-rules.
#include "tests/sim/checks.hpp"

namespace sumbox::sim {
namespace {

double speed_kept_at_loss(Scenario scenario, double loss) {
  const Duration without = run_cleanly(scenario).time_of();
  scenario.loss = loss;
  return seconds(without) / seconds(run_cleanly(scenario).time_of());
}

bool is_result(const Sighting& seen, uint64_t sequence, uint32_t rank) {
  return seen.header.type == PacketType::result && seen.header.sequence == sequence &&
         seen.to_rank == rank;
}

TEST_CASE("rule: an empty collective still has a chunk") {
  Scenario scenario{.jobs = {{.ranks = 3, .program = {all_reduce(5)}}}};
  scenario.jobs[0].quirks[2].program = std::vector{all_reduce(0)};
  const Outcome outcome = run_cleanly(scenario);
  for (const RankOutcome& rank : outcome.jobs[0]) {
    CHECK(rank.completed.empty());
    CHECK(mentions(rank, {"rank 2 (gpu2)", "of 0 float32", "of 5 float32"}));
  }
}

TEST_CASE("rule: a result is kept until every rank is a window past it") {
  Scenario scenario = bulk(3, 2 * kMiB);
  scenario.buffers = buffers_to_lend(3, 16);
  scenario.drops = [](const Sighting& seen) {
    return is_result(seen, 0, 1) && seen.elapsed < 50ms;
  };
  const Outcome outcome = run_cleanly(scenario);
  CHECK(outcome.time_of() > 45ms);
  CHECK(outcome.jobs[0][0].regroups == 0);  // a replay would hide the loss
  CHECK(outcome.drops.at("beyond_window") == 0);
}

TEST_CASE("rule: at most a quarter of the window is in flight") {
  Scenario scenario = bulk(8, 16 * kMiB);
  scenario.buffers = buffers_to_lend(8, 64);
  scenario.latency = 100us;  // so long that it is the limit, and not the links, that binds
  CHECK(speed_kept_at_loss(scenario, 0.01) > 0.75);
}

TEST_CASE("rule: a group may always have one chunk in flight") {
  Scenario scenario = bulk(8, 100 * kKiB);
  scenario.jobs.resize(6, scenario.jobs[0]);
  scenario.port_backlog = 4;  // less than one packet for each rank
  CHECK(run_cleanly(scenario).jobs[5][7].completed.size() == 1);
}

TEST_CASE("rule: waiting for a slow rank is not congestion") {
  // The others' chunks wait 20 ms for rank 0 each time, and the path needs a high limit.
  Scenario scenario{.jobs = {{.ranks = 4, .program = std::vector(24, bulk_all_reduce(kMiB))}}};
  scenario.latency = 500us;
  scenario.jobs[0].quirks[0].late_by = 20ms;
  const std::vector<Duration> ends = run_cleanly(scenario).jobs[0][0].completed;
  const Duration each = (ends[23] - ends[11]) / 12 - 20ms;
  CHECK(each / 1us < 3000);  // one round trip of 2 ms, and 0.85 ms on the link
}

TEST_CASE("rule: waiting to be scheduled is not congestion") {
  Scenario scenario = bulk(2, 32 * kMiB);
  scenario.pause = 20ms;
  scenario.runs_per_pause = 0;
  // Only what is in flight moves in each turn, so at the least limit this would take 2 s.
  CHECK(run_cleanly(scenario).time_of() < 800ms);
}

TEST_CASE("rule: ranks space their sends") {
  Scenario scenario = bulk(64, 2 * kMiB);
  scenario.rank_rate = scenario.port_rate;
  scenario.switch_buffer = 256 * kKiB;
  const Outcome outcome = run_cleanly(scenario);
  CHECK(64 * share_of(scenario.port_rate, scenario, outcome) > 0.9);
  CHECK(outcome.jobs[0][63].resent == 0);
}

TEST_CASE("rule: gaps are repaired at once, and random loss is not congestion") {
  Scenario scenario = bulk(4, 32 * kMiB);
  scenario.latency = 25us;
  scenario.buffers = buffers_to_lend(4, 128);
  const double kept = speed_kept_at_loss(scenario, 0.01);
  MESSAGE("speed kept at 1% loss: ", kept);
  CHECK(kept > 0.93);
}

TEST_CASE("rule: a gap is asked for again after a round trip") {
  Scenario scenario = bulk(2, 4 * kMiB);
  scenario.drops = [copies = 0](const Sighting& seen) mutable {
    return is_result(seen, 50, 1) && ++copies <= 2;
  };
  const Outcome outcome = run_cleanly(scenario);
  CHECK_FALSE(outcome.network.sent.contains(PacketType::query));
}

TEST_CASE("rule: a timer covers the tail") {
  Scenario scenario = bulk(2, 4);
  scenario.drops = [copies = 0](const Sighting& seen) mutable {
    return is_result(seen, 0, 1) && ++copies == 1;
  };
  CHECK(run_cleanly(scenario).time_of() < 2ms);
}

TEST_CASE("rule: chunks that overtake each other are no sign of loss") {
  Scenario scenario = bulk(4, 4 * kMiB);
  scenario.lanes = 3;
  scenario.engine_delay = 200us;
  const Outcome outcome = run_cleanly(scenario);
  CHECK_FALSE(outcome.network.sent.contains(PacketType::gap));
}

TEST_CASE("rule: re-sends are exempt from the limit") {
  Scenario scenario = bulk(2, 100 * kKiB);
  scenario.socket_packets = 1;
  scenario.drops = [](const Sighting& seen) {
    return seen.header.type == PacketType::contribution && !seen.header.has(flag::kRepair);
  };
  CHECK(run_cleanly(scenario).jobs[0][0].resent >= 12);
}

TEST_CASE("rule: a waiting rank asks little, and sends no payload again") {
  Scenario scenario = bulk(64, 256 * kKiB);
  scenario.jobs[0].quirks[9].late_by = 1s;
  const Outcome outcome = run_cleanly(scenario);
  CHECK(outcome.network.sent.at(PacketType::query) < 64 * 25);
  for (const RankOutcome& rank : outcome.jobs[0]) CHECK(rank.resent == 0);
}

TEST_CASE("rule: close waits until every rank has every result") {
  Scenario scenario = bulk(2, 4);
  scenario.drops = [](const Sighting& seen) {
    return is_result(seen, 0, 1) && seen.elapsed < 300ms;
  };
  const auto ranks = run_cleanly(scenario).jobs[0];
  CHECK(ranks[0].completed[0] < 10ms);
  CHECK(*ranks[0].ended > ranks[1].completed[0]);
  CHECK(*ranks[0].ended < ranks[1].completed[0] + 1ms);
}

TEST_CASE("rule: the box keeps a group until its last rank leaves") {
  Scenario scenario = bulk(2, 4);
  scenario.drops = [](const Sighting& seen) {
    return is_result(seen, 0, 1) && seen.elapsed < 300ms;
  };
  scenario.jobs[0].quirks[0].gives_up_closing_after = 10ms;
  const auto ranks = run_cleanly(scenario).jobs[0];
  CHECK(*ranks[0].ended < ranks[1].completed[0]);
}

TEST_CASE("1024 ranks fill a 100 Gbit/s port behind a 2 MB buffer") {
  Scenario scenario = bulk(1024, 64 * chunk_bytes_for(9000));
  scenario.rank_rate = scenario.port_rate;
  scenario.switch_buffer = 2'000'000;
  scenario.buffers = 512 * kMiB / 9000;
  const double share = 1024 * share_of(scenario.port_rate, scenario, run_cleanly(scenario));
  MESSAGE("share of the port: ", share);
  CHECK(share > 0.9);
}

TEST_CASE("a small buffer at a port of unknown speed is found by its losses") {
  Scenario scenario = bulk(8, 24 * kMiB);
  scenario.port_rate = gigabits(10);
  scenario.knows_port_rate = false;
  scenario.switch_buffer = 512 * kKiB;
  const double share = 8 * share_of(scenario.port_rate, scenario, run_cleanly(scenario));
  MESSAGE("share of the port: ", share);
  CHECK(share > 0.85);
}

TEST_CASE("a slow link is kept full, with a queue that fits its buffer") {
  Scenario scenario = bulk(3, 16 * kMiB);
  scenario.jobs[0].quirks[1].rate = gigabits(0.2);
  const Outcome outcome = run_cleanly(scenario);
  CHECK(share_of(gigabits(0.2), scenario, outcome) > 0.97);
  CHECK(outcome.network.overflows == 0);
}

TEST_CASE("a small socket buffer never overflows, though its rank pauses") {
  Scenario scenario = bulk(4, 8 * kMiB);
  scenario.socket_packets = 19;
  scenario.pause = 2ms;
  const Outcome outcome = run_cleanly(scenario);
  for (const RankOutcome& rank : outcome.jobs[0]) CHECK(rank.socket_overflows == 0);
}

TEST_CASE("two groups of different sizes get equal shares of a full port") {
  Scenario scenario{.jobs = {{.ranks = 2, .program = {bulk_all_reduce(24 * kMiB)}},
                             {.ranks = 6, .program = {bulk_all_reduce(8 * kMiB)}}}};
  scenario.port_rate = gigabits(1);
  const Outcome outcome = run_cleanly(scenario);
  const double ideal = seconds(scenario.port_rate.time_for(96 * kMiB));
  CHECK(seconds(outcome.time_of(0)) == doctest::Approx(ideal / 0.96).epsilon(0.03));
  CHECK(seconds(outcome.time_of(1)) == doctest::Approx(ideal / 0.96).epsilon(0.03));
}

TEST_CASE("with multicast the box sends each result once") {
  const Outcome outcome = run_cleanly(bulk(8, 100 * chunk_bytes_for(9000)));
  CHECK(outcome.network.sent.at(PacketType::result) == 100);
}

TEST_CASE("multicast that stops mid-job costs a moment") {
  Scenario scenario = bulk(4, 32 * kMiB);
  scenario.rank_rate = gigabits(1);
  scenario.multicast_lasts = 20ms;
  const Outcome outcome = run_cleanly(scenario);
  CHECK_FALSE(outcome.jobs[0][0].gets_multicast);
  CHECK(share_of(scenario.rank_rate, scenario, outcome) > 0.75);
}

TEST_CASE("multicast that comes back is used again") {
  Scenario scenario = bulk(2, 4);
  scenario.jobs[0].program.resize(30, all_reduce(1, 100ms));
  scenario.drops = [](const Sighting& seen) {
    return seen.header.rank == kEveryRank && seen.elapsed < 1s;
  };
  CHECK(run_cleanly(scenario).jobs[0][0].gets_multicast);
}

TEST_CASE("a smaller MTU in the switch gives a smaller chunk and a warning") {
  Scenario scenario = bulk(2, kMiB);
  scenario.switch_mtu = 1500;
  const RankOutcome rank = run_cleanly(scenario).jobs[0][0];
  CHECK(rank.chunk_bytes == 1408);
  CHECK(rank.warnings.size() == 1);
}

TEST_CASE("a data path that dies under a live control connection is an error") {
  Scenario scenario = bulk(3, kMiB);
  scenario.port_rate = gigabits(0.05);  // so slow that re-sends use up their credit
  scenario.rank_timeout = 0s;
  SUBCASE("to the box") {
    scenario.drops = [](const Sighting& seen) {
      return seen.header.type == PacketType::contribution && seen.header.rank == 2;
    };
  }
  SUBCASE("from the box") {
    scenario.drops = [](const Sighting& seen) {
      return seen.header.type == PacketType::result && seen.to_rank == 2;
    };
  }
  const Outcome outcome = simulate(scenario);
  for (const RankOutcome& rank : outcome.jobs[0]) {
    CHECK(mentions(rank, {"rank 2 (gpu2) cannot exchange data"}));
    CHECK(*rank.ended < 17s);  // the probes pass, so it is tried once more
  }
}

TEST_CASE("queries in step do not shut one rank out of a small buffer") {
  Scenario scenario = bulk(512, 4);
  scenario.mtu = 576;
  scenario.port_rate = gigabits(1);
  scenario.switch_buffer = 8 * kKiB;
  scenario.jobs[0].quirks[0].late_by = 10s;
  CHECK(run_cleanly(scenario).time_of() > 10s);
}

TEST_CASE("a rank that is a minute late is waited for") {
  Scenario scenario = bulk(4, kMiB);
  scenario.jobs[0].quirks[3].late_by = 60s;
  CHECK(run_cleanly(scenario).time_of() > 60s);
}

TEST_CASE("a seed replays exactly") {
  const Scenario scenario = random_scenario(7);
  const Outcome first = simulate(scenario);
  const Outcome second = simulate(scenario);
  CHECK(first.network.sent == second.network.sent);
  CHECK(first.jobs[0][0].ended == second.jobs[0][0].ended);
}

}  // namespace
}  // namespace sumbox::sim
