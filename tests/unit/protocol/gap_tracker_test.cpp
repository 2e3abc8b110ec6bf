#include "protocol/gap_tracker.hpp"

#include <doctest/doctest.h>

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

TEST_CASE("it asks for exactly what is missing, also across the counter's wrap") {
  std::mt19937 random(1);
  GapTracker tracker;
  std::set<uint16_t> missing;
  Time now{};
  for (uint32_t packet = 0; packet < 140'000; ++packet) {
    if (missing.size() < 12 && random() % 8 == 0) {
      missing.insert(packet);
      continue;
    }
    tracker.arrived(packet, false, now);
    if (!missing.empty() && random() % 6 == 0) {
      tracker.arrived(
          missing.extract(std::next(missing.begin(), random() % missing.size())).value(), true,
          now);
    }
    if (packet % 16 == 0) REQUIRE(asked_for(tracker, now += 2ms) == missing);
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
