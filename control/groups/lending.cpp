#include "control/groups/lending.hpp"

#include <algorithm>
#include <bit>
#include <tuple>
#include <utility>

#include "control/rates/fair_shares.hpp"

namespace sumbox {
namespace {

// A busy rank says so in every heartbeat. Borrowing again costs about a round trip.
constexpr Duration kIdleAfter = 2 * kHeartbeatInterval;
constexpr Duration kShortestTick = 100us;  // a thousand groups that wake together share a pass
constexpr Duration kTickWhileChanging = 1ms;
constexpr Duration kTickWhileLent = 100ms;
// A group that has not come down to its share by then is waiting for a late rank.
constexpr Duration kEvictAfter = 200ms;
// What eviction leaves is results, which honest ranks acknowledge within a heartbeat or two.
constexpr Duration kOverdueAfter = 10s;

// Three significant bits, so that a small change of share is not passed on to every rank.
uint32_t rounded_down(uint32_t window) {
  const int spare_bits = std::max<int>(std::bit_width(window) - 3, 0);
  return window >> spare_bits << spare_bits;
}

}  // namespace

void Lending::add(GroupId id, const Admission::Grant& grant, std::string job, uint32_t widest) {
  borrowers_[id] = {id, grant, std::move(job), widest};
}

void Lending::freeze(GroupId id) {
  if (const auto found = borrowers_.find(id); found != borrowers_.end())
    found->second.is_frozen = true;
}

void Lending::remove(GroupId id) {
  auto node = borrowers_.extract(id);
  if (!node || node.mapped().loan == 0) return;
  set_loan(node.mapped(), 0);
  due_ = borrowers_.empty() ? kNever : std::min(due_, last_tick_ + kShortestTick);
}

bool Lending::note_busy(GroupId id, Time now) {
  if (std::exchange(borrowers_.at(id).busy_until, now + kIdleAfter) > now) return false;
  due_ = std::min(due_, std::max(now, last_tick_ + kShortestTick));
  return true;
}

uint32_t Lending::window_of(GroupId id) const {
  const auto found = borrowers_.find(id);
  return found != borrowers_.end() ? found->second.window : 0;
}

uint64_t Lending::loan_of(GroupId id) const {
  const auto found = borrowers_.find(id);
  return found != borrowers_.end() ? found->second.loan : 0;
}

std::vector<Lending::Change> Lending::tick(Time now, const TrafficOf& traffic_of) {
  if (now < due_ && !is_overcommitted()) return {};
  last_tick_ = now;
  std::vector<Borrower*> active;
  for (auto& [id, borrower] : borrowers_) {
    if (borrower.is_frozen) continue;
    follow_overdraft(borrower, traffic_of);
    if (now < borrower.busy_until || borrower.loan > 0) active.push_back(&borrower);
  }
  share_out(active, now);

  std::vector<Change> changes;
  const bool was_short = std::exchange(is_short_, is_overcommitted());
  bool is_changing = false;
  for (Borrower* borrower : active) {
    if (was_short && borrower->loan > borrower->share) {
      borrower->over_share_since = std::min(borrower->over_share_since, now);
    } else {
      borrower->over_share_since = kNever;
      borrower->has_evicted = false;
    }
    const Duration over_share_for = now - std::min(borrower->over_share_since, now);
    const bool is_stuck = over_share_for >= kEvictAfter;
    const bool is_idle = now >= borrower->busy_until;
    const uint32_t wanted = is_idle ? Shape::kMinWindow : window_for(*borrower, borrower->share);
    const bool has_changed = wanted < borrower->window
                                 ? narrow(*borrower, wanted, is_idle || is_stuck)
                                 : widen(*borrower, wanted);
    const bool evicts = is_stuck && (!std::exchange(borrower->has_evicted, true) || has_changed);
    const bool is_overdue = over_share_for >= kOverdueAfter;
    if (has_changed || evicts || is_overdue) changes.push_back({borrower->id, evicts, is_overdue});
    const Tenant& tenant = *borrower->grant.tenant;
    is_short_ |= borrower->window < wanted || lent_to_[&tenant] > admission_.lendable_to(tenant);
    is_changing |= borrower->window != wanted;
  }
  due_ = active.empty() ? kNever : now + (is_changing ? kTickWhileChanging : kTickWhileLent);
  return changes;
}

void Lending::follow_overdraft(Borrower& borrower, const TrafficOf& traffic_of) {
  if (borrower.overdraft == 0U) return;
  borrower.overdraft = traffic_of(borrower.id).overdraft;
  if (!borrower.overdraft) return;
  const uint64_t for_window = admission_.loan_for(borrower.grant, borrower.window);
  set_loan(borrower, std::min(borrower.loan, for_window + *borrower.overdraft));
}

// An idle group claims what it still holds, so that this counts against its tenant's share.
void Lending::share_out(std::span<Borrower*> borrowers, Time now) const {
  std::ranges::sort(borrowers, {}, [](const Borrower* each) {
    return std::tie(each->grant.tenant->name, each->job, each->id);
  });
  Claims claims{.resources = {{static_cast<double>(admission_.lendable())}}};
  const Borrower* last = nullptr;
  for (const Borrower* borrower : borrowers) {
    const Tenant& tenant = *borrower->grant.tenant;
    const bool is_new_tenant = last == nullptr || last->grant.tenant != &tenant;
    if (is_new_tenant) {
      claims.tenants.push_back({tenant.weight});
      const uint64_t ceiling = std::min(admission_.lendable_to(tenant), admission_.total());
      claims.resources.push_back({static_cast<double>(ceiling), Resource::Kind::ceiling});
    }
    if (is_new_tenant || last->job != borrower->job) claims.tenants.back().jobs.emplace_back();
    const uint64_t demand = now < borrower->busy_until
                                ? admission_.loan_for(borrower->grant, borrower->widest)
                                : borrower->loan;
    const auto ceiling = static_cast<uint32_t>(claims.resources.size() - 1);
    claims.tenants.back().jobs.back().push_back(
        {static_cast<double>(demand), {{0, 1}, {ceiling, 1}}});
    last = borrower;
  }
  const std::vector<Portion> portions = fair_shares(claims);
  for (size_t i = 0; i < borrowers.size(); ++i)
    borrowers[i]->share = static_cast<uint64_t>(portions[i].rate + 1e-6);
}

uint32_t Lending::window_for(const Borrower& borrower, uint64_t loan) const {
  uint32_t fits = Shape::kMinWindow;
  for (uint32_t too_wide = borrower.widest + 1; too_wide - fits > 1;) {
    const uint32_t middle = (fits + too_wide) / 2;
    (admission_.loan_for(borrower.grant, middle) <= loan ? fits : too_wide) = middle;
  }
  return rounded_down(fits);
}

// A quarter of the window is in flight, so halving it drops no packet. By the time that the slots
// from before one step have gone, the ranks have heard of it, and the next can follow.
bool Lending::narrow(Borrower& borrower, uint32_t wanted, bool at_once) {
  if (!at_once && borrower.overdraft != 0U) return false;
  borrower.window = at_once ? wanted : std::max(wanted, borrower.window / 2);
  borrower.overdraft.reset();
  return true;
}

bool Lending::widen(Borrower& borrower, uint32_t wanted) {
  if (wanted == borrower.window || !borrower.overdraft) return false;
  const Tenant& tenant = *borrower.grant.tenant;
  const uint64_t most =
      borrower.loan + std::min(left_of(admission_.lendable(), lent_),
                               left_of(admission_.lendable_to(tenant), lent_to_[&tenant]));
  const uint32_t window =
      std::min(wanted, window_for(borrower, left_of(most, *borrower.overdraft)));
  if (window <= borrower.window) return false;
  borrower.window = window;
  set_loan(borrower, admission_.loan_for(borrower.grant, window) + *borrower.overdraft);
  return true;
}

void Lending::set_loan(Borrower& borrower, uint64_t loan) {
  lent_ += loan - borrower.loan;
  lent_to_[borrower.grant.tenant] += loan - borrower.loan;
  borrower.loan = loan;
}

}  // namespace sumbox
