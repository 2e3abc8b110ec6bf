#pragma once

#include <optional>

#include "tests/sim/checked_pool.hpp"
#include "worker/core/host.hpp"

namespace sumbox {

// Two NICs with a route to every port.
struct PlainHost final : Host {
  std::vector<HostNic> nics(std::span<const message::PortOffer> ports) override {
    HostNic nic;
    for (size_t port = 0; port < ports.size(); ++port)
      nic.routes.push_back({static_cast<uint8_t>(port), 9000});
    return {nic, nic};
  }
  BufferPool& open(std::span<const uint8_t> /*rail_of_path*/, uint32_t chunk_bytes) override {
    return pool.emplace(128, chunk_bytes);
  }
  void set_dscp(uint8_t /*rail*/, uint8_t /*dscp*/) override {}
  void set_batching(uint8_t /*rail*/, bool /*on*/) override {}
  bool listen(uint8_t /*rail*/, const message::PortOffer& /*port*/) override { return true; }
  void stop_listening() override {}
  uint32_t max_in_flight(uint32_t /*chunk_bytes*/, size_t /*rails*/) override { return 8; }
  void warn(const std::string& /*text*/) override {}

  std::optional<sim::CheckedPool> pool;
};

}  // namespace sumbox
