#pragma once

#include <map>
#include <optional>
#include <vector>

#include "control/groups/context.hpp"
#include "control/groups/group_record.hpp"

namespace sumbox {

// Ranks that fell silent, and that their groups now wait for. The box leaves their connections
// open: if a stopped process is killed, its kernel resets the connection, and the others need wait
// no more.
class SilentRanks {
 public:
  struct SilentRank {
    GroupName group;
    uint32_t rank = 0;
    std::string name;  // "rank 2 (gpu03)"
    Time silent_since;
    Duration timeout{};  // its own SUMBOX_RANK_TIMEOUT
    std::set<uint64_t>
        nonces;  // of the ranks that it left, which a restart of the job does not have
    Time reset_at = kNever;

    // Why its group, if that is forming, should wait for it no longer.
    std::optional<Failure> verdict(const Roster& roster, Time now) const;
  };

  explicit SilentRanks(ControlContext& context) : context_(context) {}

  void add(ConnectionId id, SilentRank silent);
  // It is alive, or nothing more can be learnt from its connection.
  void remove(ConnectionId id);
  void on_join(const GroupName& group, uint32_t rank);
  void on_reset(ConnectionId id);
  void forget_old();

  const std::map<ConnectionId, SilentRank>& all() const { return silent_ranks_; }

 private:
  ControlContext& context_;
  std::map<ConnectionId, SilentRank> silent_ranks_;
};

}  // namespace sumbox
