// The kernel's network interfaces, as this process's namespace sees them.
#pragma once

#include <optional>
#include <string>

#include "base/address.hpp"

namespace sumbox {

struct Interface {
  std::string name;
  uint32_t mtu = 0;
  bool up = false;       // switched on
  bool carrier = false;  // and connected
};

std::optional<Interface> find_interface(const std::string& name);

// These throw a SetupError that lists the interfaces or addresses that there are.
Interface require_interface(const std::string& name);
Interface require_interface_with(Ipv4 address);

// Throws a SetupError unless the interface is up and carries packets of `mtu` bytes.
void require_usable(const Interface& interface, uint32_t mtu);

}  // namespace sumbox
