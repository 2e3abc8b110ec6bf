#pragma once

#include <optional>

#include "base/address.hpp"

namespace sumbox {

struct KernelRoute {
  uint32_t mtu = 0;          // 0 unless the route has one of its own
  bool has_gateway = false;  // or is a default route, which leads off the link too
  Ipv4 source;               // the address that the route prefers, if it says
};

// The route from one of this host's addresses through its interface, if the kernel's tables have
// one. An address of this host is reached only from itself. Sends nothing.
std::optional<KernelRoute> find_route(Ipv4 to, Ipv4 from, uint32_t interface_index);

// What the kernel would do for a socket that is bound to nothing: with its source and its MTU.
std::optional<KernelRoute> find_route(Ipv4 to);

}  // namespace sumbox
