#pragma once

#include <span>
#include <string>
#include <vector>

#include "base/buffer.hpp"
#include "protocol/messages.hpp"

namespace sumbox {

// A NIC that has a route to some port of the box.
struct HostNic {
  struct Route {
    uint8_t port = 0;
    uint32_t mtu = 0;
    bool has_gateway = false;
  };

  std::string name;
  Ipv4 address;
  Rate rate = Rate::unlimited();
  bool is_bond = false;
  std::vector<Route> routes;
};

// What a rank needs to know of the machine that it runs on, real or simulated. A datagram leaves by
// the path in its `lane`, and rails are numbered as nics() lists them.
class Host {
 public:
  virtual ~Host() = default;

  // At most kMaxRails. Called once, first.
  virtual std::vector<HostNic> nics(std::span<const message::PortOffer> ports) = 0;
  // Opens a UDP port for each path, for payloads of up to `chunk_bytes`. Called once, next.
  virtual BufferPool& open(std::span<const uint8_t> rail_of_path, uint32_t chunk_bytes) = 0;

  // Marks the rail's packets as the port marks its own.
  virtual void set_dscp(uint8_t rail, uint8_t dscp) = 0;
  // Whether several datagrams may be handed to the kernel as one (GSO). Off at first.
  virtual void set_batching(uint8_t rail, bool on) = 0;
  // Subscribes to the port's multicast, while it has no other. False if this host cannot.
  virtual bool listen(uint8_t rail, const message::PortOffer& port) = 0;
  virtual void stop_listening() = 0;
  // How many chunks can be in flight on so many rails without overflowing this host's buffers.
  virtual uint32_t max_in_flight(uint32_t chunk_bytes, size_t rails) = 0;

  virtual void warn(const std::string& text) = 0;
};

}  // namespace sumbox
