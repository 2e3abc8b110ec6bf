#include "base/address.hpp"

#include <arpa/inet.h>
#include <fmt/core.h>

namespace sumbox {

std::optional<Ipv4> parse_ipv4(std::string_view text) {
  in_addr parsed{};
  if (text.find('\0') != std::string_view::npos) return std::nullopt;
  if (inet_pton(AF_INET, std::string(text).c_str(), &parsed) != 1) return std::nullopt;
  return Ipv4{ntohl(parsed.s_addr)};
}

std::string to_string(Ipv4 address) {
  const uint32_t v = address.value;
  return fmt::format("{}.{}.{}.{}", v >> 24, v >> 16 & 0xff, v >> 8 & 0xff, v & 0xff);
}

std::string to_string(Subnet subnet) {
  return fmt::format("{}/{}", to_string(subnet.address), subnet.prefix);
}

std::string to_string(Endpoint endpoint) {
  return fmt::format("{}:{}", to_string(endpoint.address), endpoint.port);
}

}  // namespace sumbox
