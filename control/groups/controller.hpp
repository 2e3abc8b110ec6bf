#pragma once

#include <map>
#include <optional>
#include <set>
#include <utility>

#include "control/groups/connection_table.hpp"
#include "control/groups/group_record.hpp"
#include "control/groups/silent_ranks.hpp"

namespace sumbox {

// The control plane's state machine. It does no I/O and reads no clock: after any call, carry out
// what take_actions() gives, and call tick() by deadline().
class Controller {
 public:
  struct Resources {
    std::vector<PortCapacity> ports;  // in the order of config.ports
    uint32_t lanes = 1;
    uint64_t buffers = 0;
    size_t buffer_bytes = 0;
  };

  // `config` must outlive it.
  Controller(const Config& config, Resources resources, Entropy entropy);
  Controller(const Controller&) = delete;
  Controller& operator=(const Controller&) = delete;

  // Ids must grow.
  void connected(ConnectionId id, Ipv4 address, Time now);
  // Nothing stands for a line that is no message.
  void receive(ConnectionId id, const std::optional<Message>& message, Time now);
  // A reset may be the network's doing, so the ranks find out for themselves whether one has died.
  void disconnected(ConnectionId id, bool was_reset = false);
  void receive(const Event& event);
  // What a port's own driver says of its link. Rails are moved off a port that is down.
  void set_link(size_t port, bool is_up);
  // The box's own troubles, so that no rank is blamed for what they cause. The second returns what
  // to tell a client whose connection it cannot keep.
  void note_starved(Time now);
  Failure note_out_of_descriptors(Time now);
  // The config's tenants or servers have changed.
  void reconfigure();
  void tick(Time now, const TrafficOf& traffic_of);
  RateAllocator& rates() { return rates_; }
  // In controller_jobs.cpp. The second fails the job's groups, and returns how many it had.
  std::set<std::string> tenants_with_job(const std::string& job) const;
  size_t kill_job(const std::string& tenant, const std::string& job);
  // While it drains the box takes no new group, and asks those that it has to move to other boxes.
  void set_draining(bool is_draining);
  // Tells every rank that the box is stopping.
  void shut_down();

  // The most buffers that the groups can hold between them.
  uint64_t buffers_promised() const { return admission_.reserved() + lending_.lent(); }
  Time deadline() const;
  Actions take_actions() { return std::exchange(actions_, {}); }
  // The parts that the control plane knows; the dataplane's and the ports' are left to the caller.
  Report report(Time now, const UsageOf& usage_of) const;

 private:
  void on_join(ConnectionId id, const message::Join& join, Time now);
  void on_why(ConnectionId id, const message::Why& why, Time now);
  bool on_member_message(GroupRecord& group, uint32_t rank, const Message& message);
  std::variant<GroupRecord*, Failure> group_for(const message::Join& join, const Tenant& tenant,
                                                Time now);
  GroupRecord& open_group(GroupName name, const Admission::Grant& grant, Time now);
  Ipv4 take_multicast_address();
  void on_failure(GroupRecord& group, uint32_t rank, const Failure& failure);
  void start(GroupRecord& group);
  void remove_member(ConnectionId id, const std::string& how, Failure::Cause cause = {});
  void follow_absentees(Time now);
  void log_end(const GroupRecord& group, const std::optional<Failure>& failure);
  void end(GroupRecord& group, const std::optional<Failure>& failure);
  void forget_name(const GroupRecord& group);
  void refuse(ConnectionId id, const Failure& failure, Time now);
  std::vector<uint64_t> ranks_on_ports() const;

  bool may_join_while_draining(const message::Join& join) const;

  // In controller_windows.cpp.
  void lend(Time now, const TrafficOf& traffic_of);
  void send_window(GroupRecord& group, bool evicts = false);

  // In controller_health.cpp. The first catches up with the time, and notices if the box has not
  // run for long.
  void set_clock(Time now);
  void note_obstacle(std::string text, Time now);
  std::string obstacle_since(Time since) const { return obstacle_at_ >= since ? obstacle_ : ""; }
  std::string describe_starved() const;

  // In controller_rails.cpp.
  bool on_rail(GroupRecord& group, uint32_t rank, const message::Rail& rail);
  std::vector<double> port_rates() const;
  // Balances the ports if rails or groups have changed.
  void follow_rails(Time now);
  void on_note(const Note& note);
  void send_note(const GroupRecord& group, uint32_t rank, const Message& message);

  const Config& config_;
  Resources resources_;
  Entropy entropy_;

  Actions actions_;
  ConnectionTable connections_;
  Admission admission_;
  Lending lending_{admission_};
  RateAllocator rates_;
  SilentRanks silent_ranks_{actions_};
  std::map<GroupId, GroupRecord> groups_;
  std::map<GroupName, GroupId> names_;  // of the groups that a join can still refer to
  std::map<GroupName, Roster::FailedJoin> failed_joins_;  // of the last few seconds
  std::set<Ipv4> multicast_addresses_;
  GroupId last_id_ = 0;
  size_t ending_groups_ = 0;
  uint32_t ports_down_ = 0;  // a bit for each
  bool has_rails_changed_ = false;
  bool is_draining_ = false;
  std::string obstacle_;  // the latest thing on the box's side that has kept ranks from joining
  Time obstacle_at_{};
  Time starved_at_{};
  Time next_progress_{};
  Time next_balance_{};
  Time now_{};  // to within a tick
  Time last_tick_{};
  Time next_refusal_log_{};
  std::map<std::string, uint64_t> counters_;
};

}  // namespace sumbox
