#include "net/ethernet/neighbours.hpp"

namespace sumbox::ethernet {

Mac Neighbours::look_up(Ipv4 address, Time now) {
  if (hosts_.size() == kMostHosts && !hosts_.contains(address)) hosts_.clear();
  Host& host = hosts_[address];
  if (now >= host.trusted_until && host.question.fires(now, 5ms, 250ms)) {
    questions_.push_back(address);
  }
  return host.mac;
}

void Neighbours::learn(const Peer& sender, Time now) {
  const auto found = hosts_.find(sender.endpoint.address);
  if (found != hosts_.end()) found->second = {sender.next_hop, now + 10s};
}

std::optional<Ipv4> Neighbours::take_question() {
  if (questions_.empty()) return std::nullopt;
  const Ipv4 address = questions_.back();
  questions_.pop_back();
  return address;
}

}  // namespace sumbox::ethernet
