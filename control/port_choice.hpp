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

// A multicast address that no other group or port of this box has. `salt` keeps boxes apart.
Ipv4 multicast_address(GroupId group, uint8_t port, uint64_t salt);

}  // namespace sumbox
