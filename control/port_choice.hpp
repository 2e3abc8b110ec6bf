#pragma once

#include <span>
#include <vector>

#include "base/port_settings.hpp"
#include "control/allocate.hpp"

namespace sumbox {

// The box's ports in the order in which a joining rank should prefer them: those on its own subnet
// first, and among equals the one whose rate is shared by the fewest ranks.
std::vector<uint8_t> rank_ports(Ipv4 rank_address, std::span<const PortSettings> ports,
                                std::span<const PortCapacity> capacities,
                                std::span<const uint64_t> ranks_on_port);

// One of 239.192.0.0/14, the range for use within an organisation.
inline Ipv4 multicast_address(uint64_t random) {
  return {0xefc00000 | static_cast<uint32_t>(random & 0x3ffff)};
}

}  // namespace sumbox
