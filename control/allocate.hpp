#pragma once

#include <span>
#include <vector>

#include "protocol/plan.hpp"

namespace sumbox {

struct PortCapacity {
  Rate rate;
  size_t backlog_packets = 0;  // what it can hold while its core is busy
};

struct Demand {
  Shape shape;
  std::vector<double> ranks_on_port;  // a rank with several rails counts in part on each
  uint32_t max_in_flight = 1;         // that its ranks' sockets can hold
  bool is_active = false;
};

// Gives the active groups equal shares of each port. An idle group takes nothing from them, and is
// given what it would get if it alone woke up.
std::vector<Pace> allocate(std::span<const PortCapacity> ports, std::span<const Demand> demands);

}  // namespace sumbox
