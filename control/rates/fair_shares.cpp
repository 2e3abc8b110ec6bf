#include "control/rates/fair_shares.hpp"

#include <algorithm>
#include <set>
#include <utility>

#include "control/rates/min_tree.hpp"

namespace sumbox {
namespace {

// Between two events all rates rise linearly with the level, so this goes from one event to the
// next. When a claim stops, all others of its tenant speed up. To make that cheap, each job and
// each tenant keeps the sum of the loads below it, and a claim's rate is worked out only when it
// stops.
class Filling {
 public:
  explicit Filling(const Claims& claims)
      : tenants_(claims.tenants.size()),
        fills_(claims.resources.size()),
        events_(fills_.size() + tenants_.size()) {
    for (size_t i = 0; i < fills_.size(); ++i) fills_[i].room = claims.resources[i].capacity;
    for (size_t i = 0; i < tenants_.size(); ++i) {
      for (const JobClaims& job : claims.tenants[i].jobs) add_job(i, job);
    }
  }

  // From here on the tenant's total rises by this much for each unit of the level.
  void set_speed(uint32_t tenant, double speed) {
    catch_up(tenants_[tenant]);
    tenants_[tenant].speed = speed;
    refresh_tenant(tenant);
  }

  // Back to level zero, with every rate kept and nobody rising.
  void restart() {
    for (size_t i = 0; i < tenants_.size(); ++i) set_speed(i, 0);
    for (Tenant& tenant : tenants_) tenant.level = 0;
    for (ResourceFill& fill : fills_) fill.level = fill.slope = 0;  // also drops its rounding
    events_ = MinTree(fills_.size() + tenants_.size());
    level_ = 0;
  }

  void raise_level_to(double end) {
    for (size_t event = 0; events_[event = events_.index_of_least()] < end;) {
      level_ = events_[event];
      if (event < fills_.size()) {
        for (const uint32_t user : fills_[event].users) stop(user, event);
      } else {
        const Job& job = jobs_[tenants_[event - fills_.size()].goals.begin()->second];
        stop(job.by_demand.back(), std::nullopt);
      }
      for (const uint32_t job : touched_jobs_) refresh_job(job);
      for (const uint32_t tenant : touched_tenants_) refresh_tenant(tenant);
      touched_jobs_.clear();
      touched_tenants_.clear();
    }
    level_ = end;
  }

  std::vector<Portion> take_portions() { return std::move(portions_); }

 private:
  struct Term {
    uint32_t resource;
    uint32_t place_in_parent = 0;
    double load = 0;    // summed over the children that still rise
    double passed = 0;  // the part of the parent's load that is from here
  };
  struct Branch {
    std::vector<Term> terms;
    uint32_t rising = 0;  // children
  };
  struct Leaf : Branch {
    double demand = 0;
    uint32_t job = 0;
  };
  struct Job : Branch {
    uint32_t tenant = 0;
    double stopped_rate = 0;
    std::vector<uint32_t> by_demand;  // its leaves, the most modest last
    double goal = kNoLimit;           // its total when that one will have enough
  };
  struct Tenant : Branch {
    double speed = 0;
    double job_rate = 0;  // the total of each job that still rises,
    double level = 0;     // as of this level
    std::set<std::pair<double, uint32_t>> goals;
  };
  struct ResourceFill {
    double room = 0;
    double level = 0;  // as of which
    double slope = 0;
    uint32_t rising = 0;  // users
    std::vector<uint32_t> users;
    // Where its term may be, in the job and in the tenant that are being added.
    uint32_t place_in_job = 0;
    uint32_t place_in_tenant = 0;
  };

  void add_job(uint32_t tenant, const JobClaims& claims) {
    Job& job = jobs_.emplace_back();
    job.tenant = tenant;
    for (const Claim& claim : claims) {
      const auto index = static_cast<uint32_t>(leaves_.size());
      const bool rises = claim.demand > 0;
      Leaf& leaf = leaves_.emplace_back(
          Leaf{{{}, rises}, claim.demand, static_cast<uint32_t>(jobs_.size() - 1)});
      portions_.push_back({rises ? kNoLimit : 0});
      if (!rises) continue;
      leaf.terms.reserve(claim.loads.size());
      for (const Load& load : claim.loads) {
        leaf.terms.push_back({.resource = load.resource, .load = load.per_unit});
        fills_[load.resource].users.push_back(index);
        ++fills_[load.resource].rising;
      }
      job.by_demand.push_back(index);
      adopt(job, leaf, &ResourceFill::place_in_job);
      pass_up(job, leaf);
    }
    if (job.rising == 0) return;
    std::ranges::sort(job.by_demand, std::greater(), [&](uint32_t i) { return leaves_[i].demand; });
    adopt(tenants_[tenant], job, &ResourceFill::place_in_tenant);
    refresh_job(jobs_.size() - 1);
  }

  void adopt(Branch& parent, Branch& child, uint32_t ResourceFill::*last_place) {
    ++parent.rising;
    parent.terms.reserve(child.terms.size());
    for (Term& term : child.terms) {
      uint32_t& place = fills_[term.resource].*last_place;
      if (place >= parent.terms.size() || parent.terms[place].resource != term.resource) {
        place = parent.terms.size();
        parent.terms.push_back({term.resource});
      }
      term.place_in_parent = place;
    }
  }

  // By how much the term's part in its parent has changed.
  static double change_of(Term& term, double part) {
    const double load = term.load * part;
    return load - std::exchange(term.passed, load);
  }

  static void pass_up(Branch& parent, Branch& child) {
    const double part = child.rising > 0 ? 1.0 / child.rising : 0;
    for (Term& term : child.terms) parent.terms[term.place_in_parent].load += change_of(term, part);
  }

  void catch_up(Tenant& tenant) const {
    const double distance = level_ - std::exchange(tenant.level, level_);
    if (tenant.rising > 0) tenant.job_rate += distance * tenant.speed / tenant.rising;
  }

  void stop(uint32_t index, std::optional<uint32_t> bound) {
    Leaf& leaf = leaves_[index];
    if (std::exchange(leaf.rising, 0) == 0) return;
    Job& job = jobs_[leaf.job];
    Tenant& tenant = tenants_[job.tenant];
    catch_up(tenant);
    const double rate = std::max(tenant.job_rate - job.stopped_rate, 0.0) / job.rising;
    portions_[index] = {bound ? rate : leaf.demand, bound};
    job.stopped_rate += rate;
    if (--job.rising == 0) --tenant.rising;
    for (const Term& term : leaf.terms) --fills_[term.resource].rising;
    pass_up(job, leaf);
    // A resource lists its users in order, so repeats are neighbours.
    if (touched_jobs_.empty() || touched_jobs_.back() != leaf.job)
      touched_jobs_.push_back(leaf.job);
    if (touched_tenants_.empty() || touched_tenants_.back() != job.tenant)
      touched_tenants_.push_back(job.tenant);
  }

  void refresh_job(uint32_t index) {
    Job& job = jobs_[index];
    Tenant& tenant = tenants_[job.tenant];
    pass_up(tenant, job);
    tenant.goals.erase({job.goal, index});
    if (job.rising == 0) return;
    while (leaves_[job.by_demand.back()].rising == 0) job.by_demand.pop_back();
    job.goal = job.stopped_rate + job.rising * leaves_[job.by_demand.back()].demand;
    tenant.goals.emplace(job.goal, index);
  }

  void refresh_tenant(uint32_t index) {
    Tenant& tenant = tenants_[index];
    const double job_speed = tenant.rising > 0 ? tenant.speed / tenant.rising : 0;
    for (Term& term : tenant.terms) {
      ResourceFill& fill = fills_[term.resource];
      fill.room -= fill.slope * (level_ - std::exchange(fill.level, level_));
      fill.slope += change_of(term, job_speed);
      plan(term.resource, fill.room, fill.rising > 0 ? fill.slope : 0);
    }
    const double goal = tenant.goals.empty() ? kNoLimit : tenant.goals.begin()->first;
    plan(fills_.size() + index, goal - tenant.job_rate, job_speed);
  }

  void plan(size_t event, double way_to_go, double speed) {
    events_.set(event, speed > 0 ? level_ + std::max(way_to_go, 0.0) / speed : kNoLimit);
  }

  std::vector<Tenant> tenants_;
  std::vector<Job> jobs_;
  std::vector<Leaf> leaves_;
  std::vector<ResourceFill> fills_;  // by resource
  // The level at which each resource is full, and then each tenant's next leaf has enough.
  MinTree events_;
  double level_ = 0;
  std::vector<uint32_t> touched_jobs_;
  std::vector<uint32_t> touched_tenants_;
  std::vector<Portion> portions_;  // by leaf
};

}  // namespace

std::vector<Portion> fair_shares(const Claims& claims) {
  const std::vector<TenantClaims>& tenants = claims.tenants;
  Filling filling(claims);
  for (size_t i = 0; i < tenants.size(); ++i) filling.set_speed(i, tenants[i].min);
  filling.raise_level_to(1);
  filling.restart();

  // Each tenant waits at its minimum until its weight is worth more than that.
  std::vector<std::pair<double, size_t>> starts;
  starts.reserve(tenants.size());
  for (size_t i = 0; i < tenants.size(); ++i)
    starts.emplace_back(tenants[i].min / tenants[i].weight, i);
  std::ranges::sort(starts);
  for (const auto& [start, tenant] : starts) {
    filling.raise_level_to(start);
    filling.set_speed(tenant, tenants[tenant].weight);
  }
  filling.raise_level_to(kNoLimit);
  return filling.take_portions();
}

}  // namespace sumbox
