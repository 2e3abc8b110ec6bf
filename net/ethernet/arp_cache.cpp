#include "net/ethernet/arp_cache.hpp"

namespace sumbox::ethernet {

Mac ArpCache::look_up(Ipv4 address, Time now) {
  if (entries_.size() == kMostEntries && !entries_.contains(address)) entries_.clear();
  Entry& entry = entries_[address];
  if (now >= entry.trusted_until && entry.request.fires(now, 5ms, 250ms)) {
    requests_.push_back(address);
  }
  return entry.mac;
}

void ArpCache::learn(const Peer& sender, Time now) {
  const auto found = entries_.find(sender.endpoint.address);
  if (found != entries_.end()) found->second = {sender.next_hop, now + 10s};
}

std::optional<Ipv4> ArpCache::take_request() {
  if (requests_.empty()) return std::nullopt;
  const Ipv4 address = requests_.back();
  requests_.pop_back();
  return address;
}

}  // namespace sumbox::ethernet
