// Ranks with several NICs, whose rates they are not told, and boxes with several ports.
#include "tests/sim/checks.hpp"

namespace sumbox::sim {
namespace {

Scenario on_rails(uint32_t ranks, std::initializer_list<double> rates, size_t collectives) {
  Scenario scenario{
      .jobs = {{.ranks = ranks, .program = std::vector(collectives, bulk_all_reduce(8 * kMiB))}}};
  for (const double rate : rates) scenario.jobs[0].nics.push_back(gigabits(rate));
  return scenario;
}

// The rate of the first job's collectives from `first` to `last`, in Gbit/s of tensor.
double gigabits_in(const Outcome& outcome, size_t first, size_t last) {
  const std::vector<Duration>& ends = outcome.jobs[0][0].completed;
  const double rate = 8e-9 * 8 * kMiB * (last + 1 - first) / seconds(ends[last] - ends[first - 1]);
  MESSAGE("Gbit/s: ", rate);
  return rate;
}

double share_of_port(const Outcome& outcome, uint32_t port, uint32_t ports) {
  double total = 0;
  for (uint32_t each = 0; each < ports; ++each)
    total += outcome.network.bytes_to.at(address_of_port(each));
  return outcome.network.bytes_to.at(address_of_port(port)) / total;
}

TEST_CASE("rule: rails are weighted by what they are found to carry") {
  CHECK(gigabits_in(run_cleanly(on_rails(3, {0.5, 0.25, 0.25}, 6)), 3, 5) > 0.92);
  CHECK(gigabits_in(run_cleanly(on_rails(2, {1, 0.1}, 8)), 5, 7) > 0.9 * 1.1);
}

TEST_CASE("equal rails add up, and each result crosses one of them") {
  const Outcome outcome = run_cleanly(on_rails(3, {0.25, 0.25, 0.25, 0.25}, 3));
  CHECK(gigabits_in(outcome, 1, 2) > 0.93);
  CHECK(outcome.network.sent.at(PacketType::result) ==
        outcome.network.sent.at(PacketType::contribution));
  CHECK_FALSE(outcome.network.sent.contains(PacketType::gap));
}

TEST_CASE("ranks may differ in their rails") {
  Scenario scenario = on_rails(4, {1}, 6);
  scenario.lanes = 2;
  scenario.jobs[0].quirks[1].nics = {gigabits(0.25), gigabits(0.75)};
  scenario.jobs[0].quirks[2].nics = {gigabits(0.4), gigabits(0.4), gigabits(0.2)};
  const Outcome outcome = run_cleanly(scenario);
  CHECK(gigabits_in(outcome, 3, 5) > 0.9);
  CHECK(outcome.jobs[0][0].gets_multicast);
  CHECK_FALSE(outcome.jobs[0][1].gets_multicast);
}

TEST_CASE("fast rails behind small buffers add up too") {
  Scenario scenario = on_rails(2, {25, 10}, 24);
  scenario.switch_buffer = 512 * kKiB;
  CHECK(gigabits_in(run_cleanly(scenario), 16, 23) > 0.85 * 35);
}

TEST_CASE("rule: a silent rail is retired, and costs only its share") {
  Scenario scenario = on_rails(2, {0.5, 0.5}, 6);
  scenario.jobs[0].quirks[1].nic_outage = {1, 100ms};
  const Outcome outcome = run_cleanly(scenario);
  CHECK(outcome.jobs[0][0].completed[1] < 350ms);
  CHECK(gigabits_in(outcome, 2, 5) > 0.95 * 0.5);
  CHECK_FALSE(outcome.jobs[0][1].rails[1].up);
  CHECK(outcome.jobs[0][1].warnings.at(0).starts_with("eth1 gets no answer"));
}

TEST_CASE("rule: a retired rail is probed back") {
  Scenario scenario = on_rails(2, {0.5, 0.5}, 8);
  scenario.jobs[0].quirks[1].nic_outage = {0, 50ms, 300ms};
  CHECK(gigabits_in(run_cleanly(scenario), 5, 7) > 0.93);
}

TEST_CASE("a rail that dies in one direction is retired too") {
  Scenario scenario = on_rails(2, {0.5, 0.5}, 4);
  bool is_upwards = false;
  SUBCASE("to the box") { is_upwards = true; }
  SUBCASE("from the box") {}
  scenario.drops = [is_upwards](const Sighting& seen) {
    return seen.header.path < 2 && seen.to_rank.has_value() != is_upwards && seen.elapsed > 30ms;
  };
  CHECK(gigabits_in(run_cleanly(scenario), 2, 3) > 0.95 * 0.5);
}

TEST_CASE("a group outlives the rail under its control connection, and closes") {
  Scenario scenario = on_rails(3, {1, 1}, 0);
  scenario.jobs[0].program.resize(4, all_reduce(10'000, 5s));
  scenario.jobs[0].quirks[1].nic_outage = {0, 1s};
  scenario.jobs[0].quirks[1].loses_connection_at = 1s;
  const RankOutcome rank = run_cleanly(scenario).jobs[0][1];
  CHECK(*rank.ended < rank.completed.back() + 500ms);
}

TEST_CASE("a rank without its control connection still hears who died") {
  Scenario scenario = on_rails(3, {1, 1}, 0);
  scenario.jobs[0].program = {all_reduce(1, 5s)};
  scenario.jobs[0].quirks[1].loses_connection_at = 1s;
  SUBCASE("before it has noticed") { scenario.jobs[0].quirks[2].killed_at = 1100ms; }
  SUBCASE("later") { scenario.jobs[0].quirks[2].killed_at = 4s; }
  CHECK(mentions(run_cleanly(scenario).jobs[0][1], {"rank 2 (gpu2) died"}));
}

Scenario on_ports(uint32_t ranks, size_t collectives) {
  Scenario scenario = on_rails(ranks, {0.5}, collectives);
  scenario.ports = 2;
  scenario.port_rate = gigabits(1);
  return scenario;
}

TEST_CASE("ranks are spread over the ports") {
  const Outcome outcome = run_cleanly(on_ports(4, 3));
  CHECK(gigabits_in(outcome, 1, 2) > 0.93 * 0.5);
  CHECK(share_of_port(outcome, 0, 2) == doctest::Approx(0.5).epsilon(0.01));
}

TEST_CASE("ranks leave a port that fails, and return to it") {
  Scenario scenario = on_ports(4, 14);
  scenario.port_outage = {0, 50ms, 900ms};
  const Outcome outcome = run_cleanly(scenario);
  CHECK(gigabits_in(outcome, 2, 2) > 0.93 * 0.25);
  CHECK(gigabits_in(outcome, 12, 13) > 0.93 * 0.5);
  for (const RankOutcome& rank : outcome.jobs[0]) CHECK(rank.gets_multicast);
}

TEST_CASE("ranks are moved to a port that a finished job has left empty") {
  Scenario scenario = on_ports(1, 6);
  scenario.jobs.resize(3, scenario.jobs[0]);
  const auto port_of = [](const Outcome& outcome, size_t job) {
    return outcome.jobs[job][0].rails[0].port;
  };
  for (size_t ending = 0; ending < 3; ++ending) {
    Scenario shorter = scenario;
    shorter.jobs[ending].program.resize(2);
    const Outcome outcome = run_cleanly(shorter);
    CHECK(port_of(outcome, (ending + 1) % 3) != port_of(outcome, (ending + 2) % 3));
  }
}

TEST_CASE("servers may be cabled straight to the box") {
  Scenario scenario = on_ports(3, 2);
  scenario.ports = 3;
  scenario.is_cabled_straight = true;
  const Outcome outcome = run_cleanly(scenario);
  CHECK(gigabits_in(outcome, 1, 1) > 0.95 * 0.5);
  for (uint32_t rank = 0; rank < 3; ++rank) CHECK(outcome.jobs[0][rank].warnings.empty());
}

}  // namespace
}  // namespace sumbox::sim
