#pragma once

#include "control/groups/group_table.hpp"

namespace sumbox {

// Moves rails between ports until no move would load the ports more evenly for their capacities. A
// port of capacity 0 is down. Both the total and each group count, since any group may be the only
// one that sends. A rail stays where it is unless a move gains something.
void balance_ports(std::span<const double> capacities, std::span<const std::span<RailLoad>> groups);

// Decides which port each rail should be on, and asks ranks to move those that are elsewhere.
class PortBalancer {
 public:
  explicit PortBalancer(ControlContext& context) : context_(context) {}

  // What a port's own driver says of its link. Rails are moved off a port that is down.
  void set_link(size_t port, bool is_up);
  bool on_rail(GroupRecord& group, uint32_t rank,
               const message::RailState& rail);  // false if it makes no sense
  void note_change() { has_changed_ = true; }    // of the groups or their rails
  // Balances the ports if anything has changed, and tells `allocator` the rails' new shares.
  void tick(GroupTable& groups, RateAllocator& allocator);

  std::vector<double> port_rates() const;

 private:
  ControlContext& context_;
  uint32_t ports_down_ = 0;  // a bit for each
  bool has_changed_ = false;
  Time next_balance_{};
};

}  // namespace sumbox
