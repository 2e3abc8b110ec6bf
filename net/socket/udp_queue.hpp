#pragma once

#include "net/host/descriptor.hpp"
#include "net/nic.hpp"
#include "net/socket/udp_receiver.hpp"
#include "net/socket/udp_sender.hpp"

namespace sumbox {

struct UdpOptions {
  // Zeros leave the choice to the kernel. A multicast group is joined, as any number of sockets on
  // a host may do.
  Endpoint local;
  // The address of the interface on which multicast is sent, or joined.
  Ipv4 multicast_interface;
  uint8_t dscp = 0;
  // How many of the pool's buffers it may hold, ready to receive into: from 64 to kSpareBuffers.
  size_t spare_buffers = UdpReceiver::kSpareBuffers;
};

// How many datagrams of this size its receive buffer holds.
size_t backlog_of(const Descriptor& socket, size_t datagram_bytes);

// A kernel UDP socket, which needs no privilege. Its datagrams are never fragmented.
class UdpQueue final : public Channel {
 public:
  static constexpr size_t kSpareBuffers = UdpReceiver::kSpareBuffers;

  UdpQueue(BufferPool& pool, const UdpOptions& options);
  // On a socket that has been set up.
  UdpQueue(BufferPool& pool, Descriptor socket, size_t spare_buffers);
  UdpQueue(const UdpQueue&) = delete;
  UdpQueue& operator=(const UdpQueue&) = delete;

  // Datagrams can wait in here as well as in the socket: sleep on descriptor() only after a 0.
  size_t receive(std::span<Incoming> burst, Time /*now*/) override {
    return receiver_.receive(socket_.get(), burst);
  }
  size_t send(std::span<Outgoing> burst) override { return send_from(*this, burst); }
  int descriptor() const override { return socket_.get(); }

  // Sends from another queue's UDP port, while that queue's own thread may be using it too.
  size_t send_from(const UdpQueue& source, std::span<Outgoing> burst) {
    return sender_.send(source.socket_.get(), burst);
  }

  void set_dscp(uint8_t dscp) override;
  // It starts on, and turns itself off where the kernel or the device refuses it.
  void set_batching(bool on) override;
  size_t backlog_packets(size_t datagram_bytes) const override {
    return backlog_of(socket_, datagram_bytes);
  }
  Time latest_arrival() const override { return receiver_.latest_arrival(); }
  std::unique_ptr<Channel> another_reader(BufferPool& pool) const override;
  void release_memory() override { receiver_.release_memory(); }

  // Has the kernel note when each datagram comes. Until then latest_arrival() is kNever.
  void stamp_arrivals();
  Endpoint local() const;
  // Any thread may call this.
  void add_statistics(PortStatistics& total) const;

 private:
  Descriptor socket_;
  QueueCounters counters_;
  UdpReceiver receiver_;
  UdpSender sender_;
};

}  // namespace sumbox
