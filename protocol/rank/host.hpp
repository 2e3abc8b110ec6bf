#pragma once

#include <optional>
#include <string>

#include "base/buffer.hpp"
#include "protocol/messages.hpp"

namespace sumbox {

// What a rank needs to know of the machine that it runs on, real or simulated.
class Host {
 public:
  virtual ~Host() = default;

  // Gets ready for datagrams with payloads of up to `chunk_bytes`. Called once, first.
  virtual BufferPool& open(uint32_t chunk_bytes) = 0;

  // The MTU of the interface that leads there, or nothing where there is no route.
  virtual std::optional<uint32_t> mtu_towards(Ipv4 address) = 0;
  // Marks this host's packets as the port marks its own.
  virtual void set_dscp(uint8_t dscp) = 0;
  // Subscribes to the port's multicast. False if this host cannot.
  virtual bool listen(const message::PortOffer& port) = 0;
  // Whether several datagrams may be handed to the kernel as one (GSO). Off at first.
  virtual void set_batching(bool on) = 0;
  // How many chunks can be in flight without overflowing this host's buffers.
  virtual uint32_t max_in_flight(uint32_t chunk_bytes) = 0;

  virtual void warn(const std::string& text) = 0;
};

}  // namespace sumbox
