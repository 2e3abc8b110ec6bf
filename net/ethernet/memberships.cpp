#include "net/ethernet/memberships.hpp"

#include <utility>

namespace sumbox::ethernet {
namespace {

constexpr Duration kFirstRepeat = 10ms;
constexpr Duration kLongestRepeat = 60s;  // well inside the 260 s after which switches forget

}  // namespace

void Memberships::join(Ipv4 group) {
  Group& joined = groups_[group];
  joined.unasked = {};
  ++joined.joins;
  next_look_ = Time::min();
}

bool Memberships::leave(Ipv4 group) {
  next_look_ = Time::min();
  return --groups_.at(group).joins == 0;
}

void Memberships::ask(Ipv4 group) {
  for (auto& [address, joined] : groups_) {
    if (group != Ipv4{} && group != address) continue;
    joined.is_asked = true;
    next_look_ = Time::min();
  }
}

std::optional<Memberships::Report> Memberships::take_report(Time now) {
  if (groups_.empty() || now < next_look_) return std::nullopt;
  for (auto& [address, group] : groups_) {
    if (group.joins == 0) {
      const Ipv4 left = address;
      groups_.erase(left);
      return Report{left, false};
    }
    const bool is_due = group.unasked.fires(now, kFirstRepeat, kLongestRepeat);
    if (std::exchange(group.is_asked, false) || is_due) return Report{address, true};
  }
  next_look_ = now + kFirstRepeat;
  return std::nullopt;
}

}  // namespace sumbox::ethernet
