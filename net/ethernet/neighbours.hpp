#pragma once

#include <map>
#include <vector>

#include "base/datagram.hpp"
#include "base/units.hpp"
#include "net/ethernet/reminder.hpp"

namespace sumbox::ethernet {

// The MAC addresses of the hosts that a worker sends to, found by ARP. It keeps no others.
class Neighbours {
 public:
  static constexpr size_t kMostHosts = 1024;  // beyond which it starts afresh

  // Zeros until the host has answered. While it is looked up, a host is asked again after 10 s of
  // silence, in case its address has moved to another NIC.
  Mac look_up(Ipv4 address, Time now);
  void learn(const Peer& sender, Time now);
  // A host that is to be asked now.
  std::optional<Ipv4> take_question();

 private:
  struct Host {
    Mac mac{};
    Time trusted_until = Time::min();
    Reminder question;
  };

  std::map<Ipv4, Host> hosts_;
  std::vector<Ipv4> questions_;
};

}  // namespace sumbox::ethernet
