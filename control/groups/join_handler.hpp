#pragma once

#include "control/groups/group_lifecycle.hpp"
#include "control/groups/silent_ranks.hpp"

namespace sumbox {

// Answers a connection's first message, which is a rank's join or the question of a job's owner.
class JoinHandler {
 public:
  JoinHandler(ControlContext& context, ConnectionTable& connections, GroupTable& groups,
              GroupLifecycle& lifecycle, SilentRanks& silent_ranks)
      : context_(context),
        connections_(connections),
        groups_(groups),
        lifecycle_(lifecycle),
        silent_ranks_(silent_ranks) {}

  // Nothing stands for a line that is no message.
  void on_message(ConnectionId id, const std::optional<Message>& message);

  // While it drains the box takes no new group, and asks those that it has to move to other boxes.
  void set_draining(bool is_draining);
  bool is_draining() const { return is_draining_; }

 private:
  void on_join(ConnectionId id, const message::Join& join);
  void on_why(ConnectionId id, const message::Why& why);
  bool may_join_while_draining(const message::Join& join) const;
  std::variant<GroupRecord*, Failure> group_for(const message::Join& join, const Tenant& tenant);
  void refuse(ConnectionId id, const Failure& failure);

  ControlContext& context_;
  ConnectionTable& connections_;
  GroupTable& groups_;
  GroupLifecycle& lifecycle_;
  SilentRanks& silent_ranks_;
  bool is_draining_ = false;
  Time next_refusal_log_{};
};

}  // namespace sumbox
