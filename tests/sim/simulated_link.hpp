#pragma once

#include "tests/sim/checked_pool.hpp"
#include "tests/sim/connection.hpp"
#include "tests/sim/network.hpp"
#include "worker/core/site.hpp"

namespace sumbox::sim {

// The sockets of one session.
class SimulatedLink final : public Link, private Host {
 public:
  // What the rank's links share.
  struct Server {
    const Scenario& scenario;
    Network& network;
    std::vector<Ipv4> nics;
    uint16_t next_port = 1024;
    std::vector<SimulatedLink*> links;
    std::vector<std::string> warnings;
    uint64_t socket_overflows = 0;
    uint32_t doubtful_sockets = 0;  // two in three are refused, so that both TCP and UDP ones are

    void open_socket() {
      const auto left = doubtful_sockets > 0 ? doubtful_sockets-- : 0;
      if (left > 0 && left % 3 != 2) throw std::runtime_error("too many open files");
    }
  };
  using Inbox = std::vector<Line>;

  SimulatedLink(Server& server, std::shared_ptr<Connection> connection,
                std::shared_ptr<Inbox> inbox);
  ~SimulatedLink() override;

  Host& host() override { return *this; }
  void receive(Session& session, Time now) override;
  Time send(Session& session, Time now) override;

  // False unless it is for one of its sockets, and there is room.
  bool take(const Packet& packet, Time now);
  void change_ports();
  void sever() { connection_->is_severed = true; }
  void reset();  // as a firewall does, to both ends
  bool has_streamed() const { return has_streamed_; }

 private:
  std::vector<HostNic> nics(std::span<const message::PortOffer> ports) override;
  BufferPool& open(std::span<const uint8_t> rail_of_path, uint32_t chunk_bytes) override;
  void set_dscp(uint8_t /*rail*/, uint8_t /*dscp*/) override {}
  void set_batching(uint8_t /*rail*/, bool /*on*/) override {}
  bool listen(uint8_t rail, const message::PortOffer& port) override;
  void stop_listening() override;
  uint32_t max_in_flight(uint32_t /*chunk_bytes*/, size_t /*rails*/) override {
    return server_.scenario.socket_packets;
  }
  void warn(const std::string& text) override { server_.warnings.push_back(text); }

  Server& server_;
  std::shared_ptr<Connection> connection_;
  std::shared_ptr<Inbox> inbox_;
  std::vector<Endpoint> paths_;
  std::optional<std::pair<Ipv4, Ipv4>> subscription_;  // the multicast address, and the NIC
  std::optional<CheckedPool> pool_;
  Outbox outbox_{64};
  std::vector<std::pair<Packet, Time>> socket_;
  bool has_streamed_ = false;
};

}  // namespace sumbox::sim
