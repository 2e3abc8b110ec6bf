#include <doctest/doctest.h>

#include <utility>

#include "base/datagram.hpp"
#include "control/rates/rate_allocator.hpp"

namespace sumbox {
namespace {

constexpr Rate megabits(double count) { return {static_cast<uint64_t>(count * 1e6)}; }
double in_megabits(Rate rate) { return static_cast<double>(rate.bits_per_second) / 1e6; }
doctest::Approx about(double value) { return doctest::Approx(value).epsilon(0.01); }

constexpr Shape shape_of(uint32_t ranks) { return {ranks, 8896, 1024, 1, 4}; }

Demand hungry(uint32_t tenant, std::vector<double> ranks_on_port) {
  double ranks = 0;
  for (const double count : ranks_on_port) ranks += count;
  return {.tenant = tenant,
          .shape = shape_of(static_cast<uint32_t>(ranks)),
          .max_in_flight = 1024,
          .ranks_on_port = std::move(ranks_on_port),
          .bits_per_second = kNoLimit,
          .is_active = true};
}

TEST_CASE("weights split a port and its backlog, whatever the numbers of ranks") {
  const auto shares = allocate({{{megabits(1000), 600}}}, std::vector<TenantPolicy>{{3}, {1}},
                               std::vector{hungry(1, {6}), hungry(0, {2})});
  CHECK(in_megabits(shares[0].pace.rate) == about(245));
  CHECK(in_megabits(shares[1].pace.rate) == about(735));
  CHECK(shares[0].pace.max_in_flight == 25);
  CHECK(shares[1].pace.max_in_flight == 225);
  CHECK(shares[0].bound_is_shared);

  double spaced_for = 0;
  for (const auto& [share, ranks] : {std::pair(shares[0], 6), std::pair(shares[1], 2)})
    spaced_for += 8e3 * ranks * bytes_on_link(kHeaderBytes + 8896) / share.pace.spacing_ns;
  CHECK((spaced_for > 980 && spaced_for < 1000));
}

TEST_CASE("a tenant's idle groups are each offered its share, and get it only once between them") {
  Demand idle = hungry(1, {2});
  idle.bits_per_second = 0;
  idle.is_active = false;
  const auto shares = allocate({{{megabits(1000), 600}}}, std::vector<TenantPolicy>{{3}, {1}},
                               std::vector{hungry(0, {2}), idle, idle, idle, idle});
  CHECK(in_megabits(shares[4].pace.rate) == about(245));
  CHECK(in_megabits(shares[4].pace.tenant_max) > 245);
  CHECK(in_megabits(shares[4].pace.tenant_max) < 245 * 1.05);
}

TEST_CASE("what a max leaves goes to the others, and the engine is shared like a link") {
  const std::vector<TenantPolicy> policies = {{.max = megabits(100)}, {}};
  const std::vector demands = {hungry(0, {2}), hungry(1, {2})};
  const auto shares = allocate({{{Rate::unlimited(), 600}}, {}, megabits(500)}, policies, demands);
  CHECK(in_megabits(shares[0].allocated) == about(100));
  CHECK((shares[0].bound == Bound::max));
  CHECK(in_megabits(shares[1].allocated) == about(390));
  CHECK((shares[1].bound == Bound::engine));
}

TEST_CASE("a broadcast's copies fill the way out, and leave the way in to others") {
  Demand broadcast = hungry(0, {5});
  broadcast.mix = {.in = 0.25, .out = 1, .delivered = 1};
  Demand reduce = hungry(1, {4});
  reduce.mix = {.in = 1, .out = 0.25, .delivered = 0.25};
  const auto shares = allocate({{{megabits(1000), 600}}}, std::vector<TenantPolicy>(2),
                               std::vector{broadcast, reduce});
  CHECK(in_megabits(shares[0].allocated) == about(980 / 1.25));
  CHECK(in_megabits(shares[1].allocated) == about(980 / 1.25));
}

// Two servers, each with two links of 100 Mbit/s, and a port of 1 Gbit/s.
struct Cluster {
  Config config{.ports = {{.name = "p0"}},
                .servers = {{"gpu01", {{{1}, megabits(100)}, {{2}, megabits(100)}}},
                            {"gpu02", {{{3}, megabits(100)}, {{4}, megabits(100)}}}},
                .tenants = {{.name = "a", .weight = 3}, {.name = "b"}}};
  std::vector<plan::SetPace> changes;
  RateAllocator allocator{config, {{megabits(1000), 4096}}, [this](const plan::SetPace& change) {
                            changes.push_back(change);
                          }};
  Time now = Time(1h);
  std::map<GroupId, Pace> paces;
  std::map<GroupId, Traffic> traffic;

  void add(GroupId id, const char* tenant, std::vector<RailShare> rails) {
    paces[id] = allocator.add({id, tenant, "job", shape_of(2), 1024, std::move(rails)}, now);
    run(0ms, {});
  }
  // Each group that is listed sends at that rate, or at its pace if that is less.
  void run(Duration time, const std::map<GroupId, Rate>& wishes) {
    for (const Time end = now + time;; now += 1ms) {
      for (const auto& plan : std::exchange(changes, {})) {
        paces[plan.group] = plan.pace;
      }
      if (now == end) return;
      for (const auto& [id, wish] : wishes)
        traffic[id].charged_bytes += std::min(wish, paces[id].rate).bits_per_second / 8000;
      allocator.tick(now + 1ms, [&](GroupId id) { return traffic[id]; });
    }
  }
  double pace_of(GroupId id) { return in_megabits(paces[id].rate); }
  Report report() const {
    Report report;
    allocator.report(report);
    return report;
  }
};

const std::vector<RailShare> kUnlistedRails = {{{8}}, {{9}}};
constexpr Rate kAll = Rate::unlimited();

TEST_CASE("a server's rails count as one link, which paces only those who share it") {
  Cluster cluster;
  const std::vector<RailShare> rails = {{{1}, 0, 0.5}, {{2}, 0, 0.5}, {{3}, 0, 0.5}, {{4}, 0, 0.5}};
  cluster.add(0, "a", rails);
  cluster.run(10ms, {{0, megabits(400)}});
  const RateReport lone = cluster.report().rates.at(0);
  CHECK(in_megabits(lone.allocated) == about(400));
  CHECK(lone.bound_name == "gpu01");
  CHECK_FALSE(lone.bound_is_shared);
  CHECK(lone.limited_seconds == doctest::Approx(0.01));
  CHECK(cluster.pace_of(0) == about(980));

  cluster.add(1, "b", rails);
  cluster.run(10ms, {{0, kAll}, {1, kAll}});
  CHECK(cluster.pace_of(0) == about(294));
  CHECK(cluster.pace_of(1) == about(98));

  for (const GroupId id : {0, 1})
    cluster.allocator.set_rails(id, {{{1}}, {{3}, 0, 0.5}, {{4}, 0, 0.5}});
  cluster.run(1ms, {{0, kAll}, {1, kAll}});
  CHECK(cluster.pace_of(0) == about(147));
}

TEST_CASE("what one does not use goes to the other, and is back one reading after it is wanted") {
  Cluster cluster;
  cluster.add(0, "a", kUnlistedRails);
  cluster.add(1, "b", kUnlistedRails);
  cluster.run(600ms, {{0, megabits(200)}, {1, kAll}});
  CHECK(cluster.pace_of(0) == about(735));
  CHECK(cluster.pace_of(1) == about(980 - 200 / 0.9));
  CHECK(in_megabits(cluster.report().tenants.at(0).achieved) == about(200));

  cluster.run(1ms, {{0, kAll}, {1, kAll}});
  CHECK(cluster.pace_of(1) == about(245));
}

TEST_CASE("a long transfer keeps its share through a hiccup, and a short one lets go at once") {
  Cluster cluster;
  cluster.add(0, "a", kUnlistedRails);
  cluster.add(1, "b", kUnlistedRails);
  cluster.run(5ms, {{0, kAll}, {1, kAll}});
  cluster.run(1ms, {{1, kAll}});
  CHECK(cluster.pace_of(1) == about(980));

  cluster.run(500ms, {{0, kAll}, {1, kAll}});
  cluster.run(10ms, {{1, kAll}});
  CHECK(cluster.pace_of(1) == about(245));
  cluster.run(10ms, {{1, kAll}});
  CHECK(cluster.pace_of(1) == about(980));
}

TEST_CASE("groups that end together cost one allocation, at the next tick") {
  Cluster cluster;
  cluster.add(0, "b", kUnlistedRails);
  std::map<GroupId, Rate> wishes = {{0, kAll}};
  for (GroupId id = 1; id <= 20; ++id) {
    cluster.add(id, "a", kUnlistedRails);
    wishes[id] = kAll;
  }
  cluster.run(10ms, wishes);
  CHECK(cluster.pace_of(0) == about(245));

  for (GroupId id = 1; id <= 20; ++id) cluster.allocator.remove(id);
  CHECK(cluster.changes.empty());
  cluster.run(1ms, {{0, kAll}});
  CHECK(cluster.pace_of(0) == about(980));
}

TEST_CASE("a tenant that leaves the topology keeps its policy while its groups run") {
  Cluster cluster;
  cluster.add(0, "a", kUnlistedRails);
  cluster.add(1, "b", kUnlistedRails);
  cluster.config.tenants = {{.name = "b", .weight = 3}};
  cluster.config.servers.clear();
  cluster.allocator.reconfigure();
  cluster.run(5ms, {{0, kAll}, {1, kAll}});
  CHECK(cluster.pace_of(0) == about(490));
  cluster.allocator.remove(0);
  CHECK(cluster.report().tenants.size() == 1);
}

}  // namespace
}  // namespace sumbox
