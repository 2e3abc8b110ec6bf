#pragma once

#include <map>
#include <vector>

#include "base/datagram.hpp"
#include "base/units.hpp"
#include "net/ethernet/backoff_timer.hpp"

namespace sumbox::ethernet {

// The MAC addresses of the hosts that a worker sends to, found by ARP. It keeps no others.
class ArpCache {
 public:
  static constexpr size_t kMostEntries = 1024;  // beyond which it starts afresh

  // Zeros until the host has answered. While it is looked up, a host is asked again after 10 s of
  // silence, in case its address has moved to another NIC.
  Mac look_up(Ipv4 address, Time now) {
    if (entries_.size() == kMostEntries && !entries_.contains(address)) entries_.clear();
    Entry& entry = entries_[address];
    if (now >= entry.trusted_until && entry.request.fires(now, 5ms, 250ms)) {
      requests_.push_back(address);
    }
    return entry.mac;
  }

  void learn(const Peer& sender, Time now) {
    const auto found = entries_.find(sender.endpoint.address);
    if (found != entries_.end()) found->second = {sender.next_hop, now + 10s};
  }

  // An address for which an ARP request is due.
  std::optional<Ipv4> take_request() {
    if (requests_.empty()) return std::nullopt;
    const Ipv4 address = requests_.back();
    requests_.pop_back();
    return address;
  }

 private:
  struct Entry {
    Mac mac{};
    Time trusted_until = Time::min();
    BackoffTimer request;
  };

  std::map<Ipv4, Entry> entries_;
  std::vector<Ipv4> requests_;
};

}  // namespace sumbox::ethernet
