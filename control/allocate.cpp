#include "control/allocate.hpp"

#include <algorithm>

#include "base/datagram.hpp"

namespace sumbox {
namespace {

// A full port queues, and then its queue decides the shares, not the pacers.
constexpr double kUsableShare = 0.98;

struct PortLoad {
  uint64_t groups = 0;
  double ranks = 0;
};

Pace pace_for(const Demand& demand, std::span<const PortCapacity> ports,
              std::span<const PortLoad> loads) {
  const Shape& shape = demand.shape;
  std::optional<double> bits_per_second;
  uint64_t in_flight = std::min(demand.max_in_flight, shape.max_in_flight());
  for (size_t port = 0; port < ports.size(); ++port) {
    const double ranks = demand.ranks_on_port[port];
    if (ranks == 0) continue;
    PortLoad load = loads[port];
    if (!demand.is_active) load = {load.groups + 1, load.ranks + ranks};

    // With fewer than two in flight, sending and receiving could not overlap.
    in_flight =
        std::min(in_flight, std::max<uint64_t>(ports[port].backlog_packets / load.ranks, 2));
    if (ports[port].rate.is_unlimited()) continue;
    const double share = 1.0 * ports[port].rate.bits_per_second / load.groups * shape.ranks / ranks;
    bits_per_second = std::min(share, bits_per_second.value_or(share));
  }

  Pace pace{.max_in_flight = static_cast<uint16_t>(std::max<uint64_t>(in_flight, 1))};
  if (!bits_per_second) return pace;
  pace.rate = {std::max<uint64_t>(*bits_per_second * kUsableShare, 1)};
  // Ranks space their sends for the whole share, so that it is the pacer that sets the rate.
  const double chunk_bits = 8.0 * shape.ranks * bytes_on_link(kHeaderBytes + shape.chunk_bytes);
  pace.spacing_ns = static_cast<uint32_t>(std::min(1e9 * chunk_bits / *bits_per_second, 1e9));
  return pace;
}

}  // namespace

std::vector<Pace> allocate(std::span<const PortCapacity> ports, std::span<const Demand> demands) {
  std::vector<PortLoad> loads(ports.size());
  for (const Demand& demand : demands) {
    for (size_t port = 0; demand.is_active && port < ports.size(); ++port) {
      loads[port].groups += demand.ranks_on_port[port] > 0;
      loads[port].ranks += demand.ranks_on_port[port];
    }
  }
  std::vector<Pace> paces;
  paces.reserve(demands.size());
  for (const Demand& demand : demands) paces.push_back(pace_for(demand, ports, loads));
  return paces;
}

}  // namespace sumbox
