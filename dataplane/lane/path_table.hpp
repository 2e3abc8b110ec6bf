#pragma once

#include <optional>
#include <vector>

#include "base/outbox.hpp"
#include "dataplane/plan.hpp"
#include "protocol/sealer.hpp"

namespace sumbox {

// A packet from a rank that has been opened.
struct Arrival {
  Header header;
  Buffer payload;
  Peer from;
  uint8_t port = 0;
};

// Answers wait for no pacer, so they get only the first part of an outbox, and are dropped past it.
inline constexpr size_t kOutboxRoomForAnswers = 128;

// Where one lane sends each rank's results. An address counts only once the rank has shown, by
// returning a token, that it receives there; so the box cannot be aimed at another host.
class PathTable {
 public:
  struct Path {
    Peer peer;
    uint8_t port = 0;
    bool confirmed = false;
  };

  PathTable(const plan::Open& plan, uint8_t lane);

  // The fields that all of this lane's packets for the group share.
  Header header(PacketType type, uint16_t rank) const;
  const Sealer& sealer() const { return sealer_; }

  void answer_probe(Arrival probe, Time now, Outbox& outbox);

  // Notes what any other packet says of its path. True if it came from the confirmed address; if
  // not, as when a NAT has changed its mapping, the new address is offered a token.
  bool follow(const Arrival& arrival, Outbox& outbox);

  const Path& path(uint16_t rank, uint8_t path) const { return paths_[rank * kMaxPaths + path]; }
  // Where to send one copy for the port's listeners, if there are enough for that to pay.
  std::optional<Peer> multicast_on(uint8_t port) const;
  // Multicast counts too: a rank may have moved its paths and still be a listener here.
  bool has_paths_on(uint8_t port) const { return ports_[port].paths + ports_[port].listeners > 0; }
  bool is_served_by_multicast(uint16_t rank) const {
    return listens_on_[rank] && multicast_on(*listens_on_[rank]);
  }

 private:
  struct PortState {
    Endpoint multicast;
    uint32_t paths = 0;
    uint32_t listeners = 0;
    Time next_multicast_reply{};
  };

  bool is_confirmed(const Arrival& arrival) const;
  uint64_t token_for(const Arrival& arrival) const;
  void confirm(const Arrival& arrival);
  void listen(uint16_t rank, std::optional<uint8_t> port);
  Header reply_to(const Arrival& arrival) const;

  Sealer sealer_;
  Header identity_;
  Secret secret_;
  std::vector<Path> paths_;
  std::vector<std::optional<uint8_t>> listens_on_;  // by rank: the port whose multicast it hears
  std::vector<PortState> ports_;
};

}  // namespace sumbox
