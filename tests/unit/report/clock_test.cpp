#include <doctest/doctest.h>

#include "dataplane/lane/collective_clock.hpp"

using namespace sumbox;

TEST_CASE("the clock runs while any collective is under way, however long the host has been up") {
  for (const Time start : {Time{}, Time{24h * 365 * 20}}) {
    CollectiveClock clock;
    clock.begin(start + 1ms);
    clock.begin(start + 2ms);
    clock.end(start + 3ms);
    CHECK(clock.under_way(start + 4ms) == 3ms);
    clock.end(start + 5ms);
    CHECK(clock.under_way(start + 9ms) == 4ms);

    clock.end(start + 10ms);  // its first chunk was lost
    clock.begin(start + 20ms);
    CHECK(clock.under_way(start + 30ms) == 4ms);
    CHECK(clock.begun() == 3);
  }
}
