#include <doctest/doctest.h>

#include "control/groups/lending.hpp"

namespace sumbox {
namespace {

TEST_CASE("the default memory admits 1,000 groups of 2, and all of it comes back") {
  const Tenant tenant;
  Admission admission(512 * kMiB / 9216, 9216, 1);
  for (int group = 0; group < 1000; ++group)
    REQUIRE_FALSE(admission.admit({&tenant, 2}).has_value());
  CHECK(admission.reserved() == 1000 * (2 + 2) * 4);
  CHECK(admission.widest_window({&tenant, 8}, 8896) == 4096);
  for (int group = 0; group < 1000; ++group) admission.release_memory({&tenant, 2});
  CHECK(admission.reserved() == 0);
}

TEST_CASE("on a box with many lanes, one tenant's idle groups still leave another a wide window") {
  const Tenant idle{.name = "idle"};
  const Tenant busy{.name = "busy"};
  Admission admission(512 * kMiB / 9216, 9216, 4);
  std::optional<std::string> refusal;
  while (!(refusal = admission.admit({&idle, 8}, true))) continue;
  CHECK(refusal->find("three quarters of dataplane.memory") != std::string::npos);
  REQUIRE_FALSE(admission.admit({&busy, 4}, true).has_value());
  CHECK(admission.loan_for({&busy, 4}, 1024) <= admission.lendable());
}

TEST_CASE("a tenant's groups stay within its max_memory, busy or not") {
  const Tenant tenant{.name = "vision", .max_memory = 1'000'000};
  Admission admission(1'000'000, 1000, 1);
  Lending lending(admission);
  Time now(1h);
  std::optional<std::string> refusal;
  for (GroupId id = 0; !(refusal = admission.admit({&tenant, 8})); ++id) {
    lending.add(id, {&tenant, 8}, "job", admission.widest_window({&tenant, 8}, 896));
    lending.note_busy(id, now);
    for (int tick = 0; tick < 5; ++tick)
      lending.tick(now += 100ms, [](GroupId) { return Traffic(); });
    CHECK(admission.reserved() + lending.lent() <= 1000);
    if (id == 0) CHECK(lending.window_of(0) == 64);
  }
  CHECK(admission.reserved() == 1000);
  CHECK(refusal->find("vision's max_memory") != std::string::npos);
}

TEST_CASE("memory that a group never gives back is evicted, and then its session is ended") {
  const Tenant hoarder{.name = "hoarder"};
  const Tenant honest{.name = "honest", .weight = 9};
  Admission admission(1000, 1000, 1);
  Lending lending(admission);
  const TrafficOf keeps_all = [](GroupId id) { return Traffic{.overdraft = id == 0 ? 496 : 0}; };
  Time now(1h);
  for (const GroupId id : {0, 1}) {
    const Admission::Grant grant{id == 0 ? &hoarder : &honest, 2};
    admission.admit(grant);
    lending.add(id, grant, "job", 128);
    lending.note_busy(id, now);
    lending.tick(now += 1ms, keeps_all);
  }
  const Time asked = now;
  std::optional<Duration> evicted;
  std::optional<Duration> overdue;
  for (; !overdue && now < asked + 1min; now += 10ms) {
    lending.note_busy(1, now);
    for (const Lending::Change& change : lending.tick(now, keeps_all)) {
      REQUIRE((change.group == 0 || !(change.evicts || change.is_overdue)));
      if (change.evicts && !evicted) evicted = now - asked;
      if (change.is_overdue) overdue = now - asked;
    }
    REQUIRE(lending.lent() <= admission.lendable());
  }
  CHECK(evicted.value_or(1h) < 300ms);
  CHECK(overdue.value_or(1h) < 11s);
}

}  // namespace
}  // namespace sumbox
