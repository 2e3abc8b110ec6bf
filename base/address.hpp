// IPv4 and Ethernet addresses, as numbers in host order.
#pragma once

#include <array>
#include <compare>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace sumbox {

struct Ipv4 {
  uint32_t value = 0;

  bool is_loopback() const { return value >> 24 == 127; }
  bool is_multicast() const { return value >> 28 == 0xe; }
  auto operator<=>(const Ipv4&) const = default;
};

// An interface's address with its prefix, as in 198.18.0.200/24.
struct Subnet {
  Ipv4 address;
  uint8_t prefix = 32;

  bool contains(Ipv4 other) const {
    return uint64_t{address.value ^ other.value} >> (32 - prefix) == 0;
  }
  bool operator==(const Subnet&) const = default;
};

struct Endpoint {
  Ipv4 address;
  uint16_t port = 0;

  auto operator<=>(const Endpoint&) const = default;
};

using Mac = std::array<uint8_t, 6>;

std::optional<Ipv4> parse_ipv4(std::string_view text);  // four decimal parts, no leading zeros
std::string to_string(Ipv4 address);
std::string to_string(Subnet subnet);
std::string to_string(Endpoint endpoint);

}  // namespace sumbox
