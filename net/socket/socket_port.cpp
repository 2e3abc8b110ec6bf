#include "net/socket/socket_port.hpp"

#include <deque>

#include "base/invariant.hpp"
#include "net/host/interface.hpp"
#include "net/socket/udp_queue.hpp"

namespace sumbox {
namespace {

// Receives on one lane's socket, and sends each datagram from the socket of the lane that it names.
class LaneQueue final : public Queue {
 public:
  LaneQueue(UdpQueue& own, const std::deque<UdpQueue>& lanes) : own_(own), lanes_(lanes) {}

  size_t receive(std::span<Incoming> burst, Time now) override { return own_.receive(burst, now); }
  int descriptor() const override { return own_.descriptor(); }

  size_t send(std::span<Outgoing> burst) override {
    size_t taken = 0;
    while (taken < burst.size()) {
      const uint8_t lane = burst[taken].source_index;
      ensure(lane < lanes_.size(), "a datagram names a lane of its port");
      size_t end = taken + 1;
      while (end < burst.size() && burst[end].source_index == lane) ++end;
      taken += own_.send_from(lanes_[lane], burst.subspan(taken, end - taken));
      if (taken < end) break;
    }
    return taken;
  }

 private:
  UdpQueue& own_;
  const std::deque<UdpQueue>& lanes_;
};

class SocketPort final : public Port {
 public:
  SocketPort(const PortSettings& settings, size_t lanes, BufferPool& pool) : settings_(settings) {
    const Ipv4 address = settings.address.address;
    if (address != Ipv4{}) {
      const Interface interface = require_interface_with(address);
      require_usable(interface, settings.mtu);
      ifname_ = interface.name;
    }
    for (size_t lane = 0; lane < lanes; ++lane) {
      const UdpOptions options{.local = {address, static_cast<uint16_t>(settings.udp_port + lane)},
                               .multicast_interface = address,
                               .dscp = settings.dscp};
      queues_.emplace_back(sockets_.emplace_back(pool, options), sockets_);
    }
  }

  size_t queue_count() const override { return queues_.size(); }
  Queue& queue(size_t index) override { return queues_[index]; }
  Rate rate() const override { return settings_.rate.value_or(Rate::unlimited()); }
  size_t backlog_packets() const override {
    return sockets_.front().backlog_packets(settings_.mtu - kIpAndUdpBytes);
  }
  bool steers_lanes() const override { return true; }

  PortStatistics statistics() const override {
    PortStatistics total;
    if (!ifname_.empty()) total.link_up = has_carrier(ifname_, sockets_.front().descriptor());
    for (const UdpQueue& socket : sockets_) socket.add_statistics(total);
    if (total.drops[name_of(Drop::receive_overflow)] > 0) {
      total.advice.emplace_back(
          "a socket's receive buffer overflowed: run `sysctl -w net.core.rmem_max=33554432` and "
          "restart, or give the box more cores");
    }
    return total;
  }

 private:
  PortSettings settings_;
  std::string ifname_;  // empty for a port on all addresses
  std::deque<UdpQueue> sockets_;
  std::deque<LaneQueue> queues_;
};

}  // namespace

std::unique_ptr<Port> open_socket_port(const PortSettings& settings, size_t lanes,
                                       BufferPool& pool) {
  return std::make_unique<SocketPort>(settings, lanes, pool);
}

}  // namespace sumbox
