#pragma once

#include <optional>

#include "base/address.hpp"

namespace sumbox {

struct KernelRoute {
  uint32_t mtu = 0;  // 0 unless the route has one of its own
  bool has_gateway = false;
};

// The route from one of this host's addresses through its interface, if the kernel's tables have
// one. An address of this host is reached only from itself. Sends nothing.
std::optional<KernelRoute> find_route(Ipv4 to, Ipv4 from, uint32_t interface_index);

}  // namespace sumbox
