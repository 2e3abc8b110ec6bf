#include "net/ethernet/igmp_groups.hpp"

#include <utility>

namespace sumbox::ethernet {
namespace {

constexpr Duration kFirstRepeat = 10ms;
constexpr Duration kLongestRepeat = 60s;  // well inside the 260 s after which switches forget

}  // namespace

void IgmpGroups::join(Ipv4 group) {
  Group& joined = groups_[group];
  joined.unsolicited = {};
  ++joined.joins;
  next_scan_ = Time::min();
}

bool IgmpGroups::leave(Ipv4 group) {
  next_scan_ = Time::min();
  return --groups_.at(group).joins == 0;
}

void IgmpGroups::on_query(Ipv4 group) {
  for (auto& [address, joined] : groups_) {
    if (group != Ipv4{} && group != address) continue;
    joined.is_queried = true;
    next_scan_ = Time::min();
  }
}

std::optional<IgmpGroups::Report> IgmpGroups::take_report(Time now) {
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

}  // namespace sumbox::ethernet
