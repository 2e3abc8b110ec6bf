#include "net/socket/kernel_nic.hpp"

#include <algorithm>

#include "net/host/interface.hpp"
#include "net/host/route.hpp"
#include "net/host/shortage.hpp"
#include "net/host/socket.hpp"
#include "net/host/sysfs.hpp"
#include "net/socket/udp_queue.hpp"

namespace sumbox {
namespace {

std::unique_ptr<Channel> open_channel(BufferPool& pool, UdpOptions options) {
  options.spare_buffers = Nic::kSpareBuffers;
  auto channel = std::make_unique<UdpQueue>(pool, options);
  channel->set_batching(false);
  channel->stamp_arrivals();
  return channel;
}

class KernelNic final : public Nic {
 public:
  // An index of 0 leaves the interface to the kernel. `siblings` are its other addresses.
  KernelNic(Identity identity, uint32_t index, uint32_t mtu, bool is_tunnel,
            std::vector<Ipv4> siblings)
      : identity_(std::move(identity)),
        index_(index),
        mtu_(mtu),
        is_tunnel_(is_tunnel),
        siblings_(std::move(siblings)) {}

  const Identity& identity() const override { return identity_; }

  std::optional<Route> route_to(Ipv4 address) const override {
    const std::optional<KernelRoute> route =
        index_ == 0 ? find_route(address) : find_route(address, identity_.address, index_);
    if (!route) return std::nullopt;
    // The main table does not look at the source, so each address of an interface finds its routes.
    const Ipv4 source = route->source != Ipv4{}
                            ? route->source
                            : find_route(address).value_or(KernelRoute{}).source;
    if (address != identity_.address && std::ranges::count(siblings_, source) > 0)
      return std::nullopt;
    return Route{route->mtu > 0 ? std::min(route->mtu, mtu_) : mtu_,
                 route->has_gateway || is_tunnel_};
  }

  std::optional<size_t> backlog_of_each_channel(size_t datagram_bytes) const override {
    const Descriptor socket = open_udp_socket();
    enlarge_buffers(socket.get());
    return backlog_of(socket, datagram_bytes);
  }

  // It sends by this interface but is not bound to it, so that it still hears a peer whose ARP
  // request another of the host's interfaces has answered.
  std::unique_ptr<Channel> open(BufferPool& pool) override {
    auto channel = open_channel(pool, {.local = {identity_.address}});
    set_option(channel->descriptor(), IPPROTO_IP, IP_UNICAST_IF, htonl(index_));
    return channel;
  }

  std::unique_ptr<Channel> listen(BufferPool& pool, Endpoint group) override {
    return open_channel(pool, {.local = group, .multicast_interface = identity_.address});
  }

 private:
  Identity identity_;
  uint32_t index_;
  uint32_t mtu_;
  bool is_tunnel_;
  std::vector<Ipv4> siblings_;
};

// Or a VLAN or a bridge on one.
bool is_bond(const std::filesystem::path& device, int depth = 3) {
  return std::ranges::any_of(sysfs::names_in(device), [&](const std::string& name) {
    return name == "bonding" ||
           (depth > 0 && name.starts_with("lower_") && is_bond(device / name, depth - 1));
  });
}

}  // namespace

std::vector<std::shared_ptr<Nic>> kernel_nics() {
  const std::vector<InterfaceAddress> addresses = list_ipv4_addresses();
  std::vector<std::shared_ptr<Nic>> nics;
  for (const InterfaceAddress& each : addresses) {
    const std::optional<Interface> interface = find_interface(each.interface);
    if (!interface) throw_if_shortage("look at the network interfaces");
    // An address in another VRF cannot be bound to.
    if (!interface || !interface->up || !try_bind(open_udp_socket(), {each.address})) continue;
    std::vector<Ipv4> siblings;
    for (const InterfaceAddress& other : addresses) {
      if (other.interface == each.interface && other.address != each.address)
        siblings.push_back(other.address);
    }
    Nic::Identity identity{each.interface, each.address,
                           speed_of(*interface).value_or(Rate::unlimited()),
                           each.is_bond || is_bond("/sys/class/net/" + each.interface)};
    nics.push_back(std::make_shared<KernelNic>(std::move(identity), interface->index,
                                               interface->mtu, each.is_tunnel,
                                               std::move(siblings)));
  }
  return nics;
}

std::shared_ptr<Nic> routed_nic(Ipv4 towards) {
  const std::optional<KernelRoute> route = find_route(towards);
  if (!route) return nullptr;
  return std::make_shared<KernelNic>(Nic::Identity{"routed", route->source}, 0, kMaxMtu, false,
                                     std::vector<Ipv4>());
}

}  // namespace sumbox
