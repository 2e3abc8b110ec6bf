#include "net/host/route.hpp"

#include <linux/rtnetlink.h>

#include <array>
#include <cstring>
#include <span>

#include "net/host/shortage.hpp"
#include "net/host/socket.hpp"

namespace sumbox {
namespace {

struct Attribute {
  rtattr header;
  uint32_t value;
};

struct Request {
  nlmsghdr header;
  rtmsg route;
  std::array<Attribute, 3> attributes;
};

// Calls visit(type, payload) for each of the attributes that `bytes` holds.
template <class Visit>
void for_each_attribute(std::span<const std::byte> bytes, const Visit& visit) {
  for (rtattr header{}; bytes.size() >= sizeof header;) {
    std::memcpy(&header, bytes.data(), sizeof header);
    if (header.rta_len < sizeof header || header.rta_len > bytes.size()) return;
    visit(header.rta_type, bytes.first(header.rta_len).subspan(sizeof header));
    bytes = bytes.subspan(std::min<size_t>(RTA_ALIGN(header.rta_len), bytes.size()));
  }
}

}  // namespace

// A socket that is confined to an interface takes every address to be on its link, so connect()
// cannot tell. RTM_F_FIB_MATCH gives the table's own entry, or an error where there is none.
std::optional<KernelRoute> find_route(Ipv4 to, Ipv4 from, uint32_t interface_index) {
  if (to == from || (to.is_loopback() && from.is_loopback())) return KernelRoute{};
  if (to.is_loopback()) return std::nullopt;  // though a default route matches it
  const auto attribute = [](uint16_t type, uint32_t value) {
    return Attribute{{sizeof(Attribute), type}, value};
  };
  const Request request{
      {.nlmsg_len = sizeof request, .nlmsg_type = RTM_GETROUTE, .nlmsg_flags = NLM_F_REQUEST},
      {.rtm_family = AF_INET, .rtm_dst_len = 32, .rtm_src_len = 32, .rtm_flags = RTM_F_FIB_MATCH},
      {attribute(RTA_DST, htonl(to.value)), attribute(RTA_SRC, htonl(from.value)),
       attribute(RTA_OIF, interface_index)}};
  const Descriptor netlink(socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_ROUTE));
  if (!netlink) throw_if_shortage("look up a route");
  std::array<std::byte, 8192> answer;
  if (send(netlink.get(), &request, sizeof request, 0) < 0) return std::nullopt;
  const ssize_t size = recv(netlink.get(), answer.data(), answer.size(), MSG_DONTWAIT);

  struct {
    nlmsghdr header;
    rtmsg route;
  } start{};
  if (size < static_cast<ssize_t>(sizeof start)) return std::nullopt;
  std::memcpy(&start, answer.data(), sizeof start);
  if (start.header.nlmsg_type != RTM_NEWROUTE || start.route.rtm_type != RTN_UNICAST)
    return std::nullopt;

  KernelRoute route{.has_gateway = start.route.rtm_dst_len == 0};
  const auto read_metric = [&](uint16_t type, std::span<const std::byte> value) {
    if (type == RTAX_MTU && value.size() == sizeof route.mtu)
      std::memcpy(&route.mtu, value.data(), value.size());
  };
  for_each_attribute(std::span(answer).first(size).subspan(sizeof start),
                     [&](uint16_t type, std::span<const std::byte> value) {
                       route.has_gateway |= type == RTA_GATEWAY || type == RTA_VIA ||
                                            type == RTA_MULTIPATH || type == RTA_NH_ID;
                       if (type == RTA_PREFSRC && value.size() == sizeof route.source) {
                         std::memcpy(&route.source, value.data(), value.size());
                         route.source.value = ntohl(route.source.value);
                       }
                       if (type == RTA_METRICS) for_each_attribute(value, read_metric);
                     });
  return route;
}

std::optional<KernelRoute> find_route(Ipv4 to) {
  constexpr uint16_t kDiscardPort = 9;
  const Descriptor socket = open_udp_socket();
  const sockaddr_in peer = to_sockaddr({to, kDiscardPort});
  if (connect(socket.get(), reinterpret_cast<const sockaddr*>(&peer), sizeof peer) != 0)
    return std::nullopt;
  return KernelRoute{get_option<uint32_t>(socket.get(), IPPROTO_IP, IP_MTU), true,
                     local_endpoint(socket).address};
}

}  // namespace sumbox
