#include "net/route.hpp"

#include "net/socket.hpp"

namespace sumbox {

std::optional<Route> route_to(Ipv4 destination, const std::string& ifname) {
  constexpr uint16_t kDiscardPort = 9;
  const Descriptor socket = open_udp_socket(ifname);
  const sockaddr_in peer = to_sockaddr({destination, kDiscardPort});
  if (connect(socket.get(), reinterpret_cast<const sockaddr*>(&peer), sizeof peer) != 0) {
    return std::nullopt;
  }
  const Ipv4 source = local_endpoint(socket).address;
  if (source == Ipv4{}) return std::nullopt;  // the interface has no address
  return Route{source, get_option<uint32_t>(socket.get(), IPPROTO_IP, IP_MTU)};
}

}  // namespace sumbox
