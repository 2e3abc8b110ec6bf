#pragma once

#include <algorithm>
#include <span>

#include "base/port_settings.hpp"

namespace sumbox {

// Whether none of the other `ports`, among which it is, shares this port's subnet.
inline bool is_alone(const PortSettings& port, std::span<const PortSettings> ports) {
  return std::ranges::none_of(ports, [&](const PortSettings& other) {
    return &other != &port && other.vlan == port.vlan &&
           port.address.contains(other.address.address);
  });
}

}  // namespace sumbox
