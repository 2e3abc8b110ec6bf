#include "control/rates/offers.hpp"

#include <algorithm>
#include <utility>

namespace sumbox {
namespace {

// The use of one resource by everybody, a tenant or a job. A contender wants more than it has.
struct Usage {
  double load = 0;
  double satisfied_load = 0;   // of those that are not contenders
  double guaranteed_load = 0;  // the part of the contenders' that minimums cover
  double contenders = 0;       // tenants by weight, or jobs, or claims
  uint32_t users = 0;          // claims
};

class OfferMaker {
 public:
  OfferMaker(const Claims& claims, std::span<const Portion> portions)
      : resources_(claims.resources),
        all_(resources_.size()),
        tenant_(resources_.size()),
        job_(resources_.size()) {
    for (const TenantClaims& tenant : claims.tenants) {
      const size_t count = enter(tenant, portions);
      for_each_load(tenant, [&](const Load& load) {
        const Usage own = std::exchange(tenant_[load.resource], {});
        Usage& all = all_[load.resource];
        all.load += own.load;
        all.satisfied_load += own.satisfied_load;
        all.guaranteed_load += own.guaranteed_load;
        all.contenders += own.contenders > 0 ? tenant.weight : 0;
        all.users += own.users;
      });
      portions = portions.subspan(count);
    }
  }

  // `portions` starts at the tenant's first claim.
  void make_offers(const TenantClaims& tenant, std::span<const Portion> portions,
                   std::vector<Offer>& offers) {
    enter(tenant, portions);
    for (const JobClaims& job : tenant.jobs) {
      enter(job, portions);
      for (size_t i = 0; i < job.size(); ++i) offers.push_back(offer(tenant, job[i], portions[i]));
      for_each_load(job, [&](const Load& load) { job_[load.resource] = {}; });
      portions = portions.subspan(job.size());
    }
    for_each_load(tenant, [&](const Load& load) { tenant_[load.resource] = {}; });
  }

 private:
  static void for_each_load(const JobClaims& job, const auto& visit) {
    for (const Claim& claim : job) std::ranges::for_each(claim.loads, visit);
  }
  static void for_each_load(const TenantClaims& tenant, const auto& visit) {
    for (const JobClaims& job : tenant.jobs) for_each_load(job, visit);
  }

  bool is_contender(const Portion& portion) const {
    return portion.bound && resources_[*portion.bound].kind != Resource::Kind::sole;
  }

  // Fills job_.
  void enter(const JobClaims& job, std::span<const Portion> portions) {
    for (size_t i = 0; i < job.size(); ++i) {
      for (const Load& load : job[i].loads) {
        Usage& usage = job_[load.resource];
        const double taken = load.per_unit * portions[i].rate;
        usage.load += taken;
        usage.satisfied_load += is_contender(portions[i]) ? 0 : taken;
        usage.contenders += is_contender(portions[i]) ? 1 : 0;
        usage.users += taken > 0 ? 1 : 0;
      }
    }
  }

  // Fills tenant_, and returns how many claims the tenant has.
  size_t enter(const TenantClaims& tenant, std::span<const Portion> portions) {
    size_t count = 0;
    for (const JobClaims& job : tenant.jobs) count += job.size();
    double total = 0;
    for (const Portion& portion : portions.first(count)) total += portion.rate;
    const double guaranteed = total > tenant.min ? tenant.min / total : 1;

    for (const JobClaims& job : tenant.jobs) {
      enter(job, portions);
      for_each_load(job, [&](const Load& load) {
        const Usage own = std::exchange(job_[load.resource], {});
        Usage& usage = tenant_[load.resource];
        usage.load += own.load;
        usage.satisfied_load += own.satisfied_load;
        usage.guaranteed_load += guaranteed * (own.load - own.satisfied_load);
        usage.contenders += own.contenders > 0 ? 1 : 0;
        usage.users += own.users;
      });
      portions = portions.subspan(job.size());
    }
    return count;
  }

  // The rate that one resource could give a claim that is no contender yet.
  double room_for(const TenantClaims& tenant, const Load& load, double rate) const {
    const Usage& all = all_[load.resource];
    const Usage& own = tenant_[load.resource];
    const Usage& job = job_[load.resource];
    const double capacity = resources_[load.resource].capacity;
    const double taken = rate * load.per_unit;

    const double contested = capacity - all.satisfied_load + taken;
    const double weights = all.contenders + (own.contenders > 0 ? 0 : tenant.weight);
    const double for_tenant =
        std::min(std::max(contested * tenant.weight / weights, tenant.min * load.per_unit),
                 contested - (all.guaranteed_load - own.guaranteed_load));
    const double for_claim =
        for_tenant / (own.contenders + (job.contenders > 0 ? 0 : 1)) / (job.contenders + 1);
    return std::max({taken, taken + capacity - all.load, for_claim}) / load.per_unit;
  }

  Offer offer(const TenantClaims& tenant, const Claim& claim, const Portion& portion) const {
    Offer offer{.portion = portion.bound ? portion : Portion{kNoLimit}};
    if (is_contender(portion)) {
      offer.enforced = portion.rate;
    } else {
      for (const Load& load : claim.loads) {
        const double room = room_for(tenant, load, portion.rate);
        if (room < offer.portion.rate) offer.portion = {room, load.resource};
        if (resources_[load.resource].kind == Resource::Kind::sole) continue;
        offer.enforced = std::min(offer.enforced, room);
      }
    }
    for (const Load& load : claim.loads) {
      const Resource& resource = resources_[load.resource];
      if (resource.kind != Resource::Kind::shared) continue;
      offer.headroom = std::min(offer.headroom, resource.capacity / all_[load.resource].load);
    }
    if (const std::optional<uint32_t> bound = offer.portion.bound) {
      offer.bound_is_shared = all_[*bound].users > job_[*bound].users;
    }
    return offer;
  }

  std::span<const Resource> resources_;
  // By resource. The last two are all zero, except while a tenant or a job is being looked at.
  std::vector<Usage> all_;
  std::vector<Usage> tenant_;
  std::vector<Usage> job_;
};

}  // namespace

std::vector<Offer> offers_for(const Claims& claims, std::span<const Portion> portions) {
  OfferMaker maker(claims, portions);
  std::vector<Offer> offers;
  offers.reserve(portions.size());
  for (const TenantClaims& tenant : claims.tenants) {
    maker.make_offers(tenant, portions.subspan(offers.size()), offers);
  }
  return offers;
}

}  // namespace sumbox
