#pragma once

#include "tests/sim/checked_pool.hpp"
#include "tests/sim/connection.hpp"
#include "tests/sim/network.hpp"
#include "worker/core/rank_core.hpp"

namespace sumbox::sim {

// The sockets of one link.
class SimulatedLink {
 public:
  // What the rank's links share.
  struct Server {
    const Scenario& scenario;
    Network& network;
    std::vector<Ipv4> nics;
    uint16_t next_port = 1024;
    uint64_t socket_overflows = 0;
    uint32_t doubtful_sockets = 0;  // two in three are refused, so that both TCP and UDP ones are

    bool opens_socket() {
      const auto left = doubtful_sockets > 0 ? doubtful_sockets-- : 0;
      return left == 0 || left % 3 == 2;
    }
  };
  using Inbox = std::vector<Line>;

  SimulatedLink(Server& server, std::shared_ptr<Connection> connection,
                std::shared_ptr<Inbox> inbox)
      : server_(server), connection_(std::move(connection)), inbox_(std::move(inbox)) {}
  SimulatedLink(const SimulatedLink&) = delete;
  ~SimulatedLink();

  void receive(LinkId link, RankCore& core, Time now);
  // Any but Connect and Close. Returns the answer, if it has one.
  std::optional<io::Event> serve(io::ForLink& request);
  void send(Outbox& outbox);

  // False unless it is for one of its sockets, and there is room.
  bool take(const Packet& packet, Time now);
  void change_ports();
  bool has_streamed() const { return has_streamed_; }
  void sever() { connection_->is_severed = true; }
  void reset();  // as a firewall does, to both ends

 private:
  io::Event open(const io::OpenPaths& request);
  void stop_listening();

  Server& server_;
  std::shared_ptr<Connection> connection_;
  std::shared_ptr<Inbox> inbox_;
  std::vector<Endpoint> paths_;
  std::optional<std::pair<Ipv4, Ipv4>> subscription_;  // the multicast address, and the NIC
  std::optional<CheckedPool> pool_;
  std::vector<std::pair<Packet, Time>> socket_;
  bool has_streamed_ = false;
};

}  // namespace sumbox::sim
