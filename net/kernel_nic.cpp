#include "net/kernel_nic.hpp"

#include <linux/sockios.h>
#include <sys/ioctl.h>

#include "net/interface.hpp"
#include "net/route.hpp"
#include "net/socket.hpp"
#include "net/udp_queue.hpp"

namespace sumbox {
namespace {

class SocketChannel final : public Channel {
 public:
  SocketChannel(BufferPool& pool, const UdpOptions& options) : queue_(pool, options) {
    queue_.set_segmentation(false);
  }

  size_t receive(std::span<Incoming> burst, Time now) override {
    return queue_.receive(burst, now);
  }
  size_t send(std::span<Outgoing> burst) override { return queue_.send(burst); }
  int descriptor() const override { return queue_.descriptor(); }

  void set_dscp(uint8_t dscp) override { set_option(descriptor(), IPPROTO_IP, IP_TOS, dscp << 2); }
  void set_batching(bool on) override { queue_.set_segmentation(on); }
  size_t backlog_packets(size_t datagram_bytes) const override {
    return queue_.backlog_packets(datagram_bytes);
  }
  Time latest_arrival() const override {
    timespec stamp{};
    if (ioctl(descriptor(), SIOCGSTAMPNS, &stamp) != 0) return kNever;
    const Duration wall_clock = std::chrono::system_clock::now().time_since_epoch();
    return std::chrono::steady_clock::now() -
           (wall_clock - (stamp.tv_sec * 1s + stamp.tv_nsec * 1ns));
  }

 private:
  UdpQueue queue_;
};

class KernelNic final : public Nic {
 public:
  KernelNic(const Interface& interface, Ipv4 address, bool is_bond)
      : identity_{interface.name, address, speed_of(interface).value_or(Rate::unlimited()),
                  is_bond},
        index_(interface.index),
        mtu_(interface.mtu) {}

  const Identity& identity() const override { return identity_; }

  std::optional<Route> route_to(Ipv4 address) const override {
    const std::optional<KernelRoute> route = find_route(address, identity_.address, index_);
    if (!route) return std::nullopt;
    return Route{route->mtu > 0 ? std::min(route->mtu, mtu_) : mtu_, route->has_gateway};
  }

  // It sends by this interface but is not bound to it, so that it still hears a peer whose ARP
  // request another of the host's interfaces has answered.
  std::unique_ptr<Channel> open(BufferPool& pool) override {
    auto channel = std::make_unique<SocketChannel>(
        pool, UdpOptions{.local = {identity_.address}, .spare_buffers = kSpareBuffers});
    set_option(channel->descriptor(), IPPROTO_IP, IP_UNICAST_IF, htonl(index_));
    return channel;
  }

  std::unique_ptr<Channel> listen(BufferPool& pool, Endpoint group) override {
    return std::make_unique<SocketChannel>(pool,
                                           UdpOptions{.local = group,
                                                      .multicast_interface = identity_.address,
                                                      .join_multicast = true,
                                                      .spare_buffers = kSpareBuffers});
  }

 private:
  Identity identity_;
  uint32_t index_;
  uint32_t mtu_;
};

}  // namespace

std::vector<std::shared_ptr<Nic>> kernel_nics() {
  std::vector<std::shared_ptr<Nic>> nics;
  for (const InterfaceAddress& each : list_ipv4_addresses()) {
    const std::optional<Interface> interface = find_interface(each.interface);
    if (interface && interface->up)
      nics.push_back(std::make_shared<KernelNic>(*interface, each.address, each.is_bond));
  }
  return nics;
}

}  // namespace sumbox
