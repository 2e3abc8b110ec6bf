#pragma once

#include <map>
#include <optional>

#include "base/address.hpp"
#include "net/ethernet/backoff_timer.hpp"

namespace sumbox::ethernet {

// The multicast groups that a worker has joined, and what IGMP has yet to say about them.
class IgmpGroups {
 public:
  struct Report {
    Ipv4 group;
    bool is_member;
  };

  // A group may be joined many times. leave() says whether it was the last.
  void join(Ipv4 group);
  bool leave(Ipv4 group);
  // A query about one group, or with zeros about all.
  void on_query(Ipv4 group);
  std::optional<Report> take_report(Time now);

 private:
  struct Group {
    size_t joins = 0;
    bool is_queried = false;
    BackoffTimer unsolicited;
  };

  std::map<Ipv4, Group> groups_;
  Time next_scan_ = kNever;  // so that a poll does not walk through every group
};

}  // namespace sumbox::ethernet
