#pragma once

#include <cstdint>
#include <span>

namespace sumbox {

struct RailLoad {
  double load = 0;       // in the unit of the ports' capacities
  uint32_t reaches = 0;  // a bit for each port that it may be moved to
  uint8_t port = 0;
};

// Moves rails between ports until no move would load the ports more evenly for their capacities. A
// port of capacity 0 is down. Both the total and each group count, since any group may be the only
// one that sends. A rail stays where it is unless a move gains something.
void balance_ports(std::span<const double> capacities, std::span<const std::span<RailLoad>> groups);

}  // namespace sumbox
