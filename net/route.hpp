#pragma once

#include <optional>
#include <string>

#include "base/address.hpp"

namespace sumbox {

struct Route {
  Ipv4 source;
  uint32_t mtu = 0;  // as far as this host knows; on loopback, far above kMaxMtu
};

// How the kernel would reach `destination`, through the interface `ifname` unless that is empty.
// Sends nothing. A missing interface is a SetupError.
std::optional<Route> route_to(Ipv4 destination, const std::string& ifname);

}  // namespace sumbox
