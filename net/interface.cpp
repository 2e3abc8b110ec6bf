#include "net/interface.hpp"

#include <fmt/format.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <sys/ioctl.h>

#include <memory>
#include <set>

#include "base/setup_error.hpp"
#include "base/text.hpp"
#include "net/socket.hpp"

namespace sumbox {
namespace {

using AddressList = std::unique_ptr<ifaddrs, decltype(&freeifaddrs)>;

AddressList list_addresses() {
  ifaddrs* first = nullptr;
  if (getifaddrs(&first) != 0) {
    throw SetupError(
        fmt::format("cannot list the network interfaces ({}): allow this process netlink sockets",
                    errno_text()));
  }
  return {first, freeifaddrs};
}

Ipv4 ipv4_of(const sockaddr* address) {
  return to_endpoint(*reinterpret_cast<const sockaddr_in*>(address)).address;
}

}  // namespace

std::optional<Interface> find_interface(const std::string& name) {
  if (name.size() >= IFNAMSIZ || name.find('\0') != std::string::npos) return std::nullopt;
  const Descriptor socket(::socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  ifreq request{};
  name.copy(request.ifr_name, name.size());
  if (ioctl(socket.get(), SIOCGIFMTU, &request) != 0) return std::nullopt;
  const auto mtu = static_cast<uint32_t>(request.ifr_mtu);
  if (ioctl(socket.get(), SIOCGIFFLAGS, &request) != 0) return std::nullopt;
  return Interface{.name = name,
                   .mtu = mtu,
                   .up = (request.ifr_flags & IFF_UP) != 0,
                   .carrier = (request.ifr_flags & IFF_RUNNING) != 0};
}

Interface require_interface(const std::string& name) {
  if (auto interface = find_interface(name)) return *interface;
  std::set<std::string> names;
  const AddressList list = list_addresses();
  for (const ifaddrs* entry = list.get(); entry != nullptr; entry = entry->ifa_next) {
    names.insert(printable(entry->ifa_name));
  }
  throw SetupError(fmt::format("there is no interface {}: use one of {}", printable(name),
                               fmt::join(names, ", ")));
}

Interface require_interface_with(Ipv4 address) {
  std::set<std::string> choices;
  const AddressList list = list_addresses();
  for (const ifaddrs* entry = list.get(); entry != nullptr; entry = entry->ifa_next) {
    if (entry->ifa_addr == nullptr || entry->ifa_addr->sa_family != AF_INET) continue;
    const Ipv4 own = ipv4_of(entry->ifa_addr);
    if (own == address || (own.is_loopback() && address.is_loopback())) {
      return require_interface(entry->ifa_name);
    }
    choices.insert(fmt::format("{} ({})", to_string(own), printable(entry->ifa_name)));
  }
  throw SetupError(fmt::format(
      "{} is not an address of this host: add it with `ip address add`{}{}", to_string(address),
      choices.empty() ? "" : ", or use one of ", fmt::join(choices, ", ")));
}

void require_usable(const Interface& interface, uint32_t mtu) {
  const std::string name = printable(interface.name);
  if (!interface.up) {
    throw SetupError(fmt::format("interface {0} is down: run `ip link set {0} up`", name));
  }
  if (mtu > interface.mtu) {
    throw SetupError(
        fmt::format("mtu {1} is above the {2} of interface {0}: set `mtu: {2}`, or run `ip link "
                    "set {0} mtu {1}`",
                    name, mtu, interface.mtu));
  }
}

}  // namespace sumbox
