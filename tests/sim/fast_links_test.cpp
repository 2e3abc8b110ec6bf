// Links on which a round trip holds a thousand chunks, in virtual time.
#include <set>

#include "control/config/config.hpp"
#include "protocol/limits.hpp"
#include "tests/sim/checks.hpp"

namespace sumbox::sim {
namespace {

// Ranks that keep several buckets under way, as DDP does, with a round trip of 150 µs. Each has a
// port to itself, on a box with the default memory. Rings are those of a `pci` port at both ends.
Scenario on_fast_links(uint32_t ranks, Rate rate, uint32_t mtu, size_t buckets, uint64_t bytes) {
  return {.jobs = {{.ranks = ranks,
                    .program = std::vector(buckets, bulk_all_reduce(bytes)),
                    .most_pending = 3}},
          .ports = ranks,
          .lanes = 16,
          .mtu = mtu,
          .port_rate = rate,
          .port_backlog = 2048,
          .buffers = Config().memory / mtu,
          .rank_rate = rate,
          .latency = 37500ns,
          .socket_packets = 2048};
}

// How much of its link the slowest rank fills, once so many buckets are complete.
double share_after(size_t buckets, const Scenario& scenario, const Outcome& outcome) {
  const std::vector<Call>& program = scenario.jobs[0].program;
  const uint64_t bytes = (program.size() - buckets) * program[0].what.count * 4;
  Duration longest{};
  for (const RankOutcome& rank : outcome.jobs[0])
    longest = std::max(longest, rank.completed.back() - rank.completed[buckets - 1]);
  return seconds(scenario.rank_rate.time_for(bytes)) / seconds(longest);
}

TEST_CASE("8 ranks fill links of 400 Gbit/s, from a new group's first 32 MiB on") {
  Scenario scenario = on_fast_links(8, gigabits(400), 9000, 12, 8 * kMiB);
  scenario.lanes = kMaxLanes;
  const Outcome outcome = survives(scenario);
  CHECK(share_after(4, scenario, outcome) > 0.9);
  CHECK(outcome.time_of() < 6ms);  // 2 ms at the full rate
  CHECK(outcome.jobs[0][0].resent == 0);
}

TEST_CASE("at MTU 1500, ranks fill links of 100 Gbit/s") {
  const Scenario scenario = on_fast_links(2, gigabits(100), 1500, 12, 2 * kMiB);
  const Outcome outcome = survives(scenario);
  CHECK(share_after(4, scenario, outcome) > 0.87);  // headers leave 0.915
}

// Four ranks share a port, whose one ring holds half of what they need in flight.
Scenario on_a_shared_port(bool steers_lanes) {
  Scenario scenario = on_fast_links(4, gigabits(25), 1500, 8, kMiB);
  scenario.ports = 1;
  scenario.port_rate = gigabits(400);
  scenario.port_backlog = 640;
  scenario.steers_lanes = steers_lanes;
  return scenario;
}

TEST_CASE("a port counts a ring for each lane only if it steers the lanes to them") {
  const Scenario steered = on_a_shared_port(true);
  CHECK(share_after(4, steered, survives(steered)) > 0.87);
  const Scenario hashed = on_a_shared_port(false);
  CHECK(share_after(4, hashed, survives(hashed)) < 0.5);
}

TEST_CASE("a lane that stalls is sent no more than its ring holds") {
  Scenario scenario = on_a_shared_port(true);
  scenario.jobs[0].program = {bulk_all_reduce(12 * kMiB)};  // so that only the window stops them
  constexpr uint64_t kStallsAt = 3000;                      // a chunk that is sent at full speed
  std::optional<Duration> stalled_at;
  std::set<std::pair<uint16_t, uint64_t>> waiting;
  scenario.drops = [&](const Sighting& seen) {
    const Header& header = seen.header;
    if (header.type != PacketType::contribution || header.lane != 0) return false;
    if (!stalled_at && header.sequence >= kStallsAt) stalled_at = seen.elapsed;
    if (!stalled_at || seen.elapsed > *stalled_at + 5ms) return false;
    waiting.emplace(header.rank, header.sequence);
    return true;
  };
  survives(scenario);
  CHECK(waiting.size() > scenario.port_backlog / 2);
  CHECK(waiting.size() <= scenario.port_backlog);
}

}  // namespace
}  // namespace sumbox::sim
