#include "control/port_choice.hpp"

#include <algorithm>
#include <numeric>

namespace sumbox {

std::vector<uint8_t> rank_ports(Ipv4 rank_address, std::span<const PortSettings> ports,
                                std::span<const PortCapacity> capacities,
                                std::span<const uint64_t> ranks_on_port) {
  std::vector<uint8_t> order(ports.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](uint8_t port) {
    // A port of unknown speed counts as a common one, not as an endless one.
    const Rate rate =
        capacities[port].rate.is_unlimited() ? Rate{10'000'000'000} : capacities[port].rate;
    return std::pair(!ports[port].address.contains(rank_address),
                     (ranks_on_port[port] + 1.0) / rate.bits_per_second);
  });
  return order;
}

}  // namespace sumbox
