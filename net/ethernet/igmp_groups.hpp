#pragma once

#include <map>
#include <optional>
#include <utility>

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

  // A group may be joined many times.
  void join(Ipv4 group) {
    Group& joined = groups_[group];
    joined.unsolicited = {};
    ++joined.joins;
    next_scan_ = Time::min();
  }

  // Says whether that undid the last join.
  bool leave(Ipv4 group) {
    next_scan_ = Time::min();
    return --groups_.at(group).joins == 0;
  }

  // A query about one group, or with zeros about all.
  void on_query(Ipv4 group) {
    for (auto& [address, joined] : groups_) {
      if (group != Ipv4{} && group != address) continue;
      joined.is_queried = true;
      next_scan_ = Time::min();
    }
  }

  std::optional<Report> take_report(Time now) {
    if (groups_.empty() || now < next_scan_) return std::nullopt;
    for (auto& [address, group] : groups_) {
      if (group.joins == 0) {
        const Ipv4 left = address;
        groups_.erase(left);
        return Report{left, false};
      }
      const bool is_due = group.unsolicited.fires(now, kFirstRepeat, kLongestRepeat);
      if (std::exchange(group.is_queried, false) || is_due) return Report{address, true};
    }
    next_scan_ = now + kFirstRepeat;
    return std::nullopt;
  }

 private:
  static constexpr Duration kFirstRepeat = 10ms;
  static constexpr Duration kLongestRepeat = 60s;  // well inside the 260 s in which switches forget

  struct Group {
    size_t joins = 0;
    bool is_queried = false;
    BackoffTimer unsolicited;
  };

  std::map<Ipv4, Group> groups_;
  Time next_scan_ = kNever;  // so that a poll does not walk through every group
};

}  // namespace sumbox::ethernet
