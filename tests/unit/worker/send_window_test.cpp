#include "worker/core/stream/send_window.hpp"

#include <doctest/doctest.h>

#include <random>
#include <set>

namespace sumbox {
namespace {

TEST_CASE("a window of runs knows what a set of chunks does, whatever order results come in") {
  std::mt19937 random(1);
  SendWindow window(1, 1);
  std::set<uint64_t> missing;
  for (int step = 0; step < 20000; ++step) {
    if (missing.size() < 200 && random() % 8 == 0) {
      const uint32_t count = 1 + random() % SendWindow::Run::kMaxChunks;
      for (uint32_t i = 0; i < count; ++i) missing.insert(window.next() + i);
      window.add(count, 0, 0, {});
    }
    const uint64_t lowest = missing.empty() ? window.next() : *missing.begin();
    REQUIRE(window.lowest_missing() == lowest);
    REQUIRE(window.in_flight() == missing.size());

    const uint64_t sequence = lowest - 1 + random() % (random() % 2 == 0 ? 3 : 300);
    SendWindow::Run* const run = window.find(sequence);
    REQUIRE((run != nullptr) == (missing.erase(sequence) == 1));
    if (run == nullptr) continue;
    REQUIRE(run->counter_of(sequence) == static_cast<uint16_t>(sequence));
    window.remove(*run, sequence);
  }
  CHECK(window.lowest_missing() > 1000);
}

}  // namespace
}  // namespace sumbox
