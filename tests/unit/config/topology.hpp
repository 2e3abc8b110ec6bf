// A topology with every key, for tests to change in one place.
#pragma once

#include <doctest/doctest.h>

#include <string>
#include <string_view>

#include "base/setup_error.hpp"
#include "control/config/reader.hpp"

namespace sumbox {

inline constexpr std::string_view kTopology = R"(version: 1
control:
  listen: 198.18.0.100:7400
  admin_socket: /run/box/admin.sock
  metrics: 127.0.0.1:7401
  state_dir: state
  auth: token
  max_connections: 500
dataplane:
  cores: [2, 3]
  memory: 1GiB
reduce:
  engine: cpu
ports:
  - name: p0
    driver: af_packet
    device: eth1
    address: 198.18.0.200/24
    udp_port: 8000
    mtu: 9000
    rate: 10gbit
    multicast: off
    gateway: 198.18.0.254
    vlan: 100
    dscp: 46
  - {name: p1, driver: pci, device: 3B:00.1, address: 198.18.1.200/24}
servers:
  - name: gpu01
    links: [{address: 198.18.0.1, rate: 2.5gbit}]
tenants:
  - {name: vision, token_file: vision.token, weight: 2, min: 1gbit, max: 8gbit, max_memory: 2GiB}
  - name: speech
    token: hunter2
    max_groups: 7
    max_connections: 70
)";

inline std::string changed(std::string_view from, std::string_view to,
                           std::string_view original = kTopology) {
  std::string text(original);
  const size_t at = text.find(from);
  REQUIRE(at != std::string::npos);
  return text.replace(at, from.size(), to);
}

inline Config read(std::string_view text) {
  return parse_config(text, "etc/box.yaml", [](const std::filesystem::path& file) {
    if (file.extension() != ".token") throw SetupError("No such file or directory");
    return "from " + file.native() + "\n";
  });
}

template <typename Action>
std::string error_from(const Action& action) {
  try {
    action();
  } catch (const SetupError& error) {
    return error.what();
  }
  return "accepted";
}

inline std::string refusal_of(std::string_view text) {
  return error_from([&] { read(text); });
}

inline void check_contains(const std::string& message, std::string_view part) {
  INFO(message, " should contain ", std::string(part));
  CHECK(message.find(part) != std::string::npos);
}

}  // namespace sumbox
