// Groups whose ranks combine on their servers first, in virtual time.
#include "tests/sim/checks.hpp"

namespace sumbox::sim {
namespace {

Scenario local_first(const std::string& servers, int count, uint32_t boxes = 1) {
  Scenario scenario = steps(count, boxes);
  scenario.jobs[0].ranks = servers.size();
  scenario.jobs[0].servers = servers;
  return scenario;
}

TEST_CASE("a server's ranks get one copy of a sum between them") {
  constexpr uint64_t kBytes = 8 * kMiB;
  Scenario scenario = bulk(8, kBytes);
  scenario.jobs[0].servers = "aaaabbbb";
  scenario.multicast_lasts = 0s;  // so that each copy has a NIC's address
  const Outcome outcome = survives(scenario);
  uint64_t bytes = 0;
  for (uint32_t rank = 0; rank < 4; ++rank)
    bytes += outcome.network.bytes_to.at(address_of_nic(0, rank, 0));
  CHECK(bytes > kBytes);
  CHECK(bytes < kBytes * 11 / 10);
}

TEST_CASE("a local-first group outlives its box") {
  Scenario scenario = local_first("aaaabbb", 10, 2);
  scenario.strikes = {{.box = 0, .after = 350ms, .count = 3}};
  for (const Outcome outcome = survives(scenario); const RankOutcome& rank : outcome.jobs[0])
    CHECK(rank.regroups > 0);
}

TEST_CASE("a slice's group names its ranks by their numbers in the job") {
  Scenario scenario = local_first("aaaabb", 10);
  scenario.jobs[0].quirks[5].pause = Outage{0, 350ms, 20s};
  const std::vector<std::string> warnings = survives(scenario).jobs[0][3].warnings;
  CHECK(lines_with(warnings, "rank 5 (gpu5) has been silent") == 2);  // the flat group, and slice 3
  CHECK(lines_with(warnings, "rank 1") == 0);
}

TEST_CASE("a rank that has posted too many still gets the results of those that all have posted") {
  Scenario scenario = local_first("aabb", 1);
  scenario.jobs[0].most_pending = 2;
  scenario.jobs[0].quirks[3].program = {scenario.jobs[0].program[0], all_reduce(1)};
  scenario.drops = [](const Sighting& seen) {
    return seen.to_rank == 3 && seen.header.chunk.input == Type::uint32 && seen.elapsed < 500ms;
  };
  const RankOutcome late = simulate(scenario).jobs[0][3];
  CHECK(mentions(late, {"closed the group"}));
  CHECK(late.wrong_results == 0);
  CHECK(late.completed.size() == 1);
}

// Rank 0 has its result, and could close. Rank 2 then waits in shared memory for rank 3, which is
// in none of its slices' groups, so only the flat group can tell it that rank 3 is dead.
TEST_CASE("rule: no rank's close ends before every server has the local-first results") {
  Scenario scenario = local_first("aabb", 1);
  scenario.jobs[0].quirks[3].killed_at = 1s;
  scenario.strikes = {{.after = 500ms, .lasts = 100ms}};
  scenario.drops = [](const Sighting& seen) {
    return seen.to_rank == 3 && seen.header.type == PacketType::result &&
           seen.header.chunk.input == Type::uint32;
  };
  CHECK(mentions(run_cleanly(scenario).jobs[0][2], {"rank 3 "}));
}

}  // namespace
}  // namespace sumbox::sim
