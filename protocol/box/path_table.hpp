#pragma once

#include <optional>
#include <vector>

#include "base/outbox.hpp"
#include "protocol/plan.hpp"
#include "protocol/wire.hpp"

namespace sumbox {

// A packet from a rank whose checksum, epoch and cookie are right.
struct Arrival {
  Header header;
  Buffer payload;
  Peer from;
  uint8_t port = 0;
};

// Answers wait for no pacer, so they get only the first part of an outbox, and are dropped past it.
inline constexpr size_t kOutboxRoomForAnswers = 128;

// Where one lane sends each rank's results. An address counts only once the rank has shown, by
// returning a token, that it receives there; so the box cannot be aimed at a stranger.
class PathTable {
 public:
  struct Path {
    Peer peer;
    uint8_t port = 0;
    bool confirmed = false;
    bool hears_multicast = false;
  };

  PathTable(const plan::Open& plan, uint8_t lane);

  // The fields that all of this lane's packets for the group share.
  Header header(PacketType type, uint16_t rank) const;

  void answer_probe(Arrival probe, Time now, Outbox& outbox);

  // Notes what any other packet says of its path. True if it came from the confirmed address; if
  // not, as when a NAT has changed its mapping, the new address is offered a token.
  bool follow(const Arrival& arrival, Outbox& outbox);

  std::span<const Path> paths() const { return paths_; }
  // Where to send one copy for the port's listeners, if there are enough for that to pay.
  std::optional<Peer> multicast_on(uint8_t port) const;
  bool has_ranks_on(uint8_t port) const { return ports_[port].ranks > 0; }
  bool is_served_by_multicast(const Path& path) const {
    return path.hears_multicast && multicast_on(path.port);
  }

 private:
  struct PortState {
    Endpoint multicast;
    uint32_t ranks = 0;
    uint32_t listeners = 0;
    Time next_multicast_reply{};
  };

  bool is_confirmed(const Arrival& arrival) const;
  uint64_t token_for(const Arrival& arrival) const;
  void set(uint16_t rank, const Path& path);

  Header identity_;
  Secret secret_;
  std::vector<Path> paths_;
  std::vector<PortState> ports_;
};

}  // namespace sumbox
