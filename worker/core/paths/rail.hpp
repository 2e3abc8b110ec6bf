#pragma once

#include <optional>
#include <span>
#include <vector>

#include "worker/core/io/io.hpp"
#include "worker/core/paths/path.hpp"

namespace sumbox {

// One NIC's paths, and the port of the box that they lead to. It keeps track of which ports answer,
// and moves to another when the box asks for that or when its own has died.
class Rail {
 public:
  // `paths` and `ports` must outlive it.
  Rail(uint8_t index, RankNic nic, std::span<Path> paths, std::span<const message::PortOffer> ports,
       LinkIo io);

  // Tries each port that is not known to answer.
  void probe_ports(Outbox& outbox);
  void on_port_reply(uint16_t port, size_t payload_bytes);
  bool reaches_all() const { return std::popcount(reaches_) == std::ssize(nic_.routes); }
  void forget_ports() { reaches_ = 0; }
  uint32_t reaches() const { return reaches_; }
  // Takes the one that `choice` counts to among the ports that answer, or among all if none does.
  void choose_port(uint32_t choice);

  // From here on it looks after itself, and leaves out the ports that cannot carry such chunks.
  void start(uint32_t chunk_bytes);
  // It moves once that port has answered a full-size probe.
  void move_to(uint8_t port);
  void maintain(Time now, Outbox& outbox);
  Time deadline() const;

  uint8_t index() const { return index_; }
  const RankNic& nic() const { return nic_; }
  std::span<Path> paths() const { return paths_; }
  uint8_t port() const { return port_; }
  const message::PortOffer& offer() const { return ports_[port_]; }
  // The most that both ends' interfaces allow.
  uint32_t largest_chunk() const { return largest_chunk_to(port_); }
  bool is_up() const;
  message::RailState state() const;

 private:
  uint32_t largest_chunk_to(uint8_t port) const;
  void aim_at(uint8_t port);
  void probe_port(uint8_t port, uint32_t padding, Outbox& outbox) const;

  uint8_t index_;
  RankNic nic_;
  std::span<Path> paths_;
  std::span<const message::PortOffer> ports_;
  LinkIo io_;

  uint8_t port_;
  uint32_t reaches_ = 0;      // a bit for each port
  uint32_t chunk_bytes_ = 0;  // 0 until it starts
  bool was_up_ = false;
  struct Move {
    uint8_t port;
    bool is_escape;  // from a port that seems dead, and so called off if that comes back
    uint32_t tries = 0;
  };
  std::optional<Move> move_;
  uint32_t failed_moves_ = 0;  // ports that answer a header and not a chunk
  Time next_port_probes_{};
  size_t port_probe_rounds_ = 0;
};

}  // namespace sumbox
