#pragma once

#include <array>
#include <optional>

#include "net/heap_pool.hpp"
#include "net/udp_queue.hpp"
#include "protocol/rank/session.hpp"
#include "worker/poller.hpp"

namespace sumbox {

// Carries one group's datagrams over kernel UDP. Its memory is fixed when the group forms.
class UdpTransport final : public Host {
 public:
  // An interface that does not exist is a SetupError.
  UdpTransport(std::string ifname, Poller& poller);

  BufferPool& open(uint32_t chunk_bytes) override;
  std::optional<uint32_t> mtu_towards(Ipv4 address) override;
  void set_dscp(uint8_t dscp) override;
  bool listen(const message::PortOffer& port) override;
  void set_batching(bool on) override { unicast_->set_segmentation(on); }
  uint32_t max_in_flight(uint32_t chunk_bytes) override;
  void warn(const std::string& text) override;

  // `ready` holds the poller's sources.
  void receive(uint32_t ready, Session& session, Time now);
  // Polls the session and sends all that it has. False if the socket would not take all.
  bool send(Session& session, Time now);
  // Takes the sockets off the poller.
  void stop();

 private:
  bool drain(UdpQueue& queue, Session& session, Time now);
  bool flush();

  std::string ifname_;
  Poller& poller_;
  uint32_t send_buffers_ = 0;
  std::optional<HeapPool> pool_;
  std::optional<UdpQueue> unicast_;
  std::optional<UdpQueue> multicast_;
  Outbox outbox_;
  std::array<Incoming, Queue::kBurst> burst_;
};

}  // namespace sumbox
