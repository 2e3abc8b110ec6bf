#include "control/rates/fair_shares.hpp"

#include <doctest/doctest.h>

#include <algorithm>
#include <cmath>
#include <random>
#include <utility>

#include "control/rates/offers.hpp"

namespace sumbox {
namespace {

constexpr double kSlack = 1e-6;

bool at_most(double a, double b) { return a <= b * (1 + kSlack) + kSlack; }

class Dice {
 public:
  explicit Dice(uint32_t seed) : engine_(seed) {}
  uint32_t below(uint32_t count) { return engine_() % count; }
  // Often one of a few round values, so that ties are common.
  double around(double middle) {
    return middle * (below(2) == 0 ? 1 + below(2) : std::exp2(below(6000) / 1000.0 - 3));
  }

 private:
  std::mt19937 engine_;
};

Claims random_claims(Dice& dice, uint32_t resources, bool has_minimums) {
  Claims claims;
  while (claims.resources.size() < resources) claims.resources.push_back({dice.around(1e9)});
  claims.tenants.resize(1 + dice.below(5));
  for (TenantClaims& tenant : claims.tenants) {
    tenant.weight = dice.below(8) == 0 ? dice.around(1e4) : dice.around(1);
    if (has_minimums && dice.below(2) == 0) tenant.min = dice.around(2e8);
    tenant.jobs.resize(1 + dice.below(3));
    for (JobClaims& job : tenant.jobs) {
      job.resize(1 + dice.below(3));
      for (Claim& claim : job) {
        if (dice.below(2) == 0) claim.demand = dice.below(4) == 0 ? 0 : dice.around(5e7);
        const uint32_t surely = dice.below(resources);
        for (uint32_t resource = 0; resource < resources; ++resource) {
          if (resource != surely && dice.below(3) != 0) continue;
          claim.loads.push_back({resource, resources == 1 ? 1 : dice.around(0.5)});
        }
      }
    }
  }
  return claims;
}

// A claim and what it got.
struct Row {
  TenantClaims* tenant;
  JobClaims* job;
  Claim* claim;
  Portion portion;
};

std::vector<Row> solve(Claims& claims) {
  const std::vector<Portion> portions = fair_shares(claims);
  std::vector<Row> rows;
  for (TenantClaims& tenant : claims.tenants) {
    for (JobClaims& job : tenant.jobs) {
      for (Claim& claim : job) rows.push_back({&tenant, &job, &claim, portions.at(rows.size())});
    }
  }
  return rows;
}

double load_on(uint32_t resource, const Row& row) {
  const auto load = std::ranges::find(row.claim->loads, resource, &Load::resource);
  return load == row.claim->loads.end() ? 0 : load->per_unit * row.portion.rate;
}

// How well off a claim is, from the rates alone: its tenant's total, without what the tenant's
// other jobs have beyond its job, and its job's other claims beyond itself, over the weight. Up to
// the minimum it is negative, and tells how much of that is missing.
double standing_of(const Row& row, const std::vector<Row>& rows) {
  const auto total_of = [&](const JobClaims& job, double cap) {
    double total = 0;
    for (const Row& other : rows)
      total += other.job == &job ? std::min(other.portion.rate, cap) : 0;
    return total;
  };
  const double job = total_of(*row.job, row.portion.rate);
  double tenant = 0;
  for (const JobClaims& other : row.tenant->jobs)
    tenant += std::min(total_of(other, kNoLimit), job);
  const double min = row.tenant->min;
  if (min > 0 && at_most(tenant, min)) return tenant / min - 1;
  return tenant / row.tenant->weight;
}

// One that has all of its minimum and no more may be outdone by any whose weight is worth less.
double outdone_above(const Row& row, const std::vector<Row>& rows) {
  const double standing = standing_of(row, rows);
  const bool is_at_min = row.tenant->min > 0 && std::abs(standing) < kSlack;
  return is_at_min ? row.tenant->min / row.tenant->weight : standing;
}

TEST_CASE("no claim can get more, except at the cost of one that is no better off") {
  for (uint32_t seed = 0; seed < 3000; ++seed) {
    CAPTURE(seed);
    Dice dice(seed);
    Claims claims = random_claims(dice, 1 + dice.below(6), seed % 2 == 0);
    const std::vector<Row> rows = solve(claims);

    std::vector<double> loads(claims.resources.size());
    for (uint32_t resource = 0; resource < loads.size(); ++resource) {
      for (const Row& row : rows) loads[resource] += load_on(resource, row);
      REQUIRE(at_most(loads[resource], claims.resources[resource].capacity));
    }
    for (const Row& row : rows) {
      REQUIRE((row.portion.rate >= 0 && at_most(row.portion.rate, row.claim->demand)));
      if (!row.portion.bound) {
        REQUIRE(row.portion.rate == row.claim->demand);
        continue;
      }
      const uint32_t bound = *row.portion.bound;
      REQUIRE(std::ranges::count(row.claim->loads, bound, &Load::resource) == 1);
      REQUIRE(at_most(claims.resources[bound].capacity, loads[bound]));
      const double own = outdone_above(row, rows);
      for (const Row& other : rows) {
        if (load_on(bound, other) == 0) continue;
        REQUIRE(standing_of(other, rows) <= own + kSlack * (1 + std::abs(own)));
      }
    }
  }
}

double total_of_first_tenant(Claims& claims) {
  double total = 0;
  for (const Row& row : solve(claims))
    total += row.tenant == claims.tenants.data() ? row.portion.rate : 0;
  return total;
}

TEST_CASE("a tenant gains nothing by opening more jobs or groups") {
  for (uint32_t seed = 0; seed < 500; ++seed) {
    Dice dice(seed);
    Claims claims = random_claims(dice, 1 + dice.below(4), true);
    Claim greedy = claims.tenants[0].jobs[0][0];
    greedy.demand = kNoLimit;
    claims.tenants[0].jobs = {{greedy}};
    const double before = total_of_first_tenant(claims);
    claims.tenants[0].jobs = {{greedy, greedy, greedy}, {greedy}, JobClaims(20, greedy)};
    REQUIRE(total_of_first_tenant(claims) == doctest::Approx(before));
  }
}

TEST_CASE("a minimum is a floor, and not added to the weight's share") {
  const Claim greedy{kNoLimit, {{0, 1}}};
  Claims claims{{{1000}}, {{1, 100, {{greedy}}}, {3, 0, {{greedy}}}}};
  CHECK(total_of_first_tenant(claims) == doctest::Approx(250));
  claims.tenants[0].min = 600;
  CHECK(total_of_first_tenant(claims) == doctest::Approx(600));
  claims.tenants[1].min = 900;
  CHECK(total_of_first_tenant(claims) == doctest::Approx(400));
}

TEST_CASE("a claim that nothing limits gets no limit, and the rest are not disturbed") {
  const Claims claims{{{1000}},
                      {{1, 0, {{Claim{}, Claim{kNoLimit, {{0, 2}}}}}}, {1, 5, {{Claim{}}}}}};
  const std::vector<Portion> portions = fair_shares(claims);
  CHECK(portions[0].rate == kNoLimit);
  CHECK(portions[1].rate == doctest::Approx(500));
  CHECK(portions[2].rate == kNoLimit);
}

TEST_CASE("on one resource, an idle claim is offered what it gets once it wakes") {
  for (uint32_t seed = 0; seed < 500; ++seed) {
    CAPTURE(seed);
    Dice dice(seed);
    Claims claims = random_claims(dice, 1, false);
    const std::vector<Row> rows = solve(claims);
    for (const Row& row : rows) row.claim->demand = dice.below(2) == 0 ? 0 : kNoLimit;
    const std::vector<Offer> offers = offers_for(claims, fair_shares(claims));
    for (size_t i = 0; i < rows.size(); ++i) {
      const double demand = std::exchange(rows[i].claim->demand, kNoLimit);
      REQUIRE(offers[i].portion.rate == doctest::Approx(fair_shares(claims)[i].rate));
      rows[i].claim->demand = demand;
    }
  }
}

TEST_CASE("an offer is never below the fair share, nor above what a resource can carry") {
  for (uint32_t seed = 0; seed < 1000; ++seed) {
    Dice dice(seed);
    Claims claims = random_claims(dice, 1 + dice.below(6), true);
    const std::vector<Row> rows = solve(claims);
    const std::vector<Offer> offers = offers_for(claims, fair_shares(claims));
    for (size_t i = 0; i < rows.size(); ++i) {
      REQUIRE(at_most(rows[i].portion.rate, offers[i].portion.rate));
      for (const Load& load : rows[i].claim->loads) {
        REQUIRE(
            at_most(offers[i].enforced * load.per_unit, claims.resources[load.resource].capacity));
      }
    }
  }
}

}  // namespace
}  // namespace sumbox
