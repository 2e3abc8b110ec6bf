#include "worker/runtime/launch/master_host.hpp"

#include "base/text.hpp"
#include "net/host/interface.hpp"
#include "net/host/route.hpp"
#include "worker/runtime/box_address.hpp"

namespace sumbox {
namespace {

std::optional<Ipv4> address_of(const BoxName& name) {
  const BoxAddress::Answer answer = BoxAddress(name).latest();
  const auto* endpoint = std::get_if<Endpoint>(&answer);
  return endpoint != nullptr ? std::optional(endpoint->address) : std::nullopt;
}

// Of this host's addresses, the one that other hosts most likely know it by.
std::string own_address(const BoxName& box) {
  const std::optional<Ipv4> target = address_of(box);
  const std::optional<KernelRoute> route = target ? find_route(*target) : std::nullopt;
  if (route && route->source != Ipv4{} && !route->source.is_loopback()) {
    return to_string(route->source);
  }
  for (const InterfaceAddress& own : list_ipv4_addresses()) {
    if (!own.address.is_loopback()) return to_string(own.address);
  }
  return "localhost";
}

}  // namespace

std::string identify_master_host(const std::string& spelling, const BoxName& box) {
  if (spelling == "::1" || spelling == "[::1]") return own_address(box);
  const std::optional<Ipv4> address = address_of({spelling});
  if (!address) return lower_case(spelling);
  // Debian gives a host's own name the address 127.0.1.1.
  return address->is_loopback() || address == Ipv4{} ? own_address(box) : to_string(*address);
}

}  // namespace sumbox
