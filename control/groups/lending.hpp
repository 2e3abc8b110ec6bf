#pragma once

#include <map>
#include <string>
#include <vector>

#include "control/groups/admission.hpp"
#include "control/rates/rate_allocator.hpp"

namespace sumbox {

// Lends the memory that no group has reserved to the groups that are busy, as wider windows:
// between tenants by weight, and evenly between a tenant's jobs. A loan is always the most that its
// group can hold, so no group can run another out of buffers.
class Lending {
 public:
  struct Change {
    GroupId group = 0;
    bool evicts = false;      // its overdraft is needed elsewhere, and is not coming back by itself
    bool is_overdue = false;  // not even that has brought it back, so the group has to end
  };

  // `admission` must outlive it.
  explicit Lending(const Admission& admission) : admission_(admission) {}

  // A group starts with the least window. From freeze() until remove() it keeps its loan as it is.
  void add(GroupId id, const Admission::Grant& grant, std::string job, uint32_t widest);
  void freeze(GroupId id);
  void remove(GroupId id);
  bool note_busy(GroupId id, Time now);  // true if it was idle

  // Returns the groups whose lanes and ranks must be told.
  std::vector<Change> tick(Time now, const TrafficOf& traffic_of);
  Time deadline() const { return due_; }

  uint32_t window_of(GroupId id) const;
  uint64_t loan_of(GroupId id) const;  // these two are in buffers
  uint64_t lent() const { return lent_; }
  // Groups have been admitted on memory that is still lent, and must not start yet.
  bool is_overcommitted() const { return admission_.reserved() + lent_ > admission_.total(); }

 private:
  struct Borrower {
    GroupId id = 0;
    Admission::Grant grant;
    std::string job;
    uint32_t widest = 0;
    uint32_t window = Shape::kMinWindow;
    uint64_t loan = 0;
    // What it may hold beyond its window's worth, since that narrowed. Unknown for a moment then.
    std::optional<uint64_t> overdraft = 0;
    uint64_t share = 0;  // the loan that it should have
    Time busy_until{};
    Time over_share_since = kNever;
    bool has_evicted = false;
    bool is_frozen = false;
  };

  void follow_overdraft(Borrower& borrower, const TrafficOf& traffic_of);
  void share_out(std::span<Borrower*> borrowers, Time now) const;
  uint32_t window_for(const Borrower& borrower, uint64_t loan) const;
  // Each says whether the window has changed.
  bool narrow(Borrower& borrower, uint32_t wanted, bool at_once);
  bool widen(Borrower& borrower, uint32_t wanted);
  void set_loan(Borrower& borrower, uint64_t loan);

  const Admission& admission_;
  std::map<GroupId, Borrower> borrowers_;
  std::map<const Tenant*, uint64_t> lent_to_;
  uint64_t lent_ = 0;
  bool is_short_ = false;  // some group is waiting for memory that is lent to another
  Time last_tick_{};
  Time due_ = kNever;
};

}  // namespace sumbox
