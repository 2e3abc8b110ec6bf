#include "protocol/gap_tracker.hpp"

#include <doctest/doctest.h>

#include <map>
#include <random>
#include <set>

namespace sumbox {
namespace {

std::set<uint16_t> asked_for(GapTracker& tracker, Time now) {
  std::set<uint16_t> counters;
  while (const auto gap = tracker.poll(now, 1ms)) {
    for (uint16_t i = 0; i < gap->count; ++i) counters.insert(gap->first + i);
  }
  return counters;
}

TEST_CASE("it asks for exactly what is missing, 8 times at most, also across the counter's wrap") {
  std::mt19937 random(1);
  GapTracker tracker;
  std::set<uint16_t> missing;
  std::map<uint16_t, int> asks;
  Time now{};
  for (uint32_t packet = 0; packet < 140'000; ++packet) {
    if (missing.size() < 12 && random() % 8 == 0) {
      missing.insert(packet);
      asks[packet] = 0;
      continue;
    }
    tracker.arrived(packet, false, now);
    if (!missing.empty() && random() % 6 == 0) {
      tracker.arrived(
          missing.extract(std::next(missing.begin(), random() % missing.size())).value(), true,
          now);
    }
    if (packet % 16 != 0) continue;
    REQUIRE(asked_for(tracker, now += 2ms) == missing);
    for (const uint16_t counter : missing) ++asks[counter];
    std::erase_if(missing, [&](uint16_t counter) { return asks[counter] == 8; });
  }
}

TEST_CASE("it asks once in a round trip, and learns to wait on a path that reorders") {
  GapTracker tracker;
  const Time start{};
  tracker.arrived(1, false, start);
  CHECK(asked_for(tracker, start) == std::set<uint16_t>{0});
  CHECK(asked_for(tracker, start + 300us).empty());
  tracker.arrived(0, false, start + 400us);

  tracker.sent_below(3, start + 1s);
  CHECK(asked_for(tracker, start + 1s + 400us).empty());
  CHECK(asked_for(tracker, start + 1s + 600us) == std::set<uint16_t>{2});
}

}  // namespace
}  // namespace sumbox
