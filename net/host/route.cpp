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

using Bytes = std::span<const std::byte>;

// The payload of one of the attributes that `bytes` holds. Empty if there is none of this type.
Bytes find_attribute(Bytes bytes, uint16_t type) {
  for (rtattr header{}; bytes.size() >= sizeof header;) {
    std::memcpy(&header, bytes.data(), sizeof header);
    if (header.rta_len < sizeof header || header.rta_len > bytes.size()) break;
    if (header.rta_type == type) return bytes.first(header.rta_len).subspan(sizeof header);
    bytes = bytes.subspan(std::min<size_t>(RTA_ALIGN(header.rta_len), bytes.size()));
  }
  return {};
}

// Zero if there is none.
uint32_t find_number(Bytes bytes, uint16_t type) {
  const Bytes payload = find_attribute(bytes, type);
  uint32_t number = 0;
  if (payload.size() == sizeof number) std::memcpy(&number, payload.data(), sizeof number);
  return number;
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

  const Bytes attributes = std::span(answer).first(size).subspan(sizeof start);
  KernelRoute route{.mtu = find_number(find_attribute(attributes, RTA_METRICS), RTAX_MTU),
                    .has_gateway = start.route.rtm_dst_len == 0,
                    .source = {ntohl(find_number(attributes, RTA_PREFSRC))}};
  for (const uint16_t type : {RTA_GATEWAY, RTA_VIA, RTA_MULTIPATH, RTA_NH_ID}) {
    route.has_gateway |= !find_attribute(attributes, type).empty();
  }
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
