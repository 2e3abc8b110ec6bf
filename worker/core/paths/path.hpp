#pragma once

#include <vector>

#include "base/outbox.hpp"
#include "protocol/messages.hpp"
#include "protocol/sealer.hpp"

namespace sumbox {

// A probe's reply carries its label back, which tells the probes' purposes apart.
namespace label {
inline constexpr uint16_t kPlain = 0;
inline constexpr uint16_t kBatch = 0x100;
inline constexpr uint16_t kFirstPort = 0x200;  // plus the port that was tried
}  // namespace label

// From one of a rank's UDP ports to one port of the box. It addresses the rank's packets, keeps the
// box's idea of the rank's address right, and notices when it dies and when it is back.
class Path {
 public:
  struct Probe {
    uint8_t lane = 0;
    uint32_t padding = 0;
    uint8_t flags = 0;
    uint16_t label = label::kPlain;
  };

  // `identity` holds the group, epoch, rank, cookie and path. `sealer` must outlive it.
  Path(const Header& identity, const Sealer& sealer, uint32_t lanes, BufferPool& pool);

  // The box takes the new address over lane by lane, as it does after a NAT has changed it.
  void aim_at(const message::PortOffer& port);

  Header header(PacketType type, uint8_t lane, Time now) const;
  Outgoing seal(const Header& header, const Payload& payload = {}) const;
  Outgoing unsealed(const Header& header, Buffer payload) const;
  // These send nothing if the outbox is full or the pool is empty.
  void send_probe(const Probe& probe, Outbox& outbox) const;
  void probe_port(const message::PortOffer& port, const Probe& probe, Outbox& outbox) const;
  void send_note(std::string_view line, Outbox& outbox) const;

  // For every packet that came by this path, except replies to probe_port().
  void observe(const Header& header, size_t payload_bytes, Time arrived);
  void observe_clock(uint32_t box_timestamp, Time arrived);
  void expect_answer(Time now) { silent_since_ = std::min(silent_since_, now); }
  void answered();

  // Its rail has passed the probes at join.
  void admit() { is_up_ = is_confirmed(); }
  // From here on it is watched, and counts as back only when it carries chunks of this size.
  void start(uint32_t chunk_bytes) { chunk_bytes_ = chunk_bytes; }
  // Returns tokens that the box has offered, and probes while the path is silent or down.
  void maintain(Time now, Duration round_trip, Outbox& outbox);
  Time deadline(Duration round_trip) const;

  size_t lanes() const { return lanes_.size(); }
  bool is_up() const { return is_up_; }
  // Whether every lane has confirmed it since it was aimed. A late, old reply does not undo that.
  bool is_confirmed() const { return is_confirmed_; }
  void confirm_lanes(Outbox& outbox) const;

 private:
  struct LaneState {
    uint64_t token = 0;
    bool confirmed = false;
    bool token_is_due = false;
  };

  Outgoing seal_for(Endpoint box, const Header& header, const Payload& payload) const;
  void send_padded(Endpoint box, Header header, const Probe& probe, Outbox& outbox) const;

  Header identity_;
  const Sealer& sealer_;
  Endpoint to_;  // lane 0
  BufferPool& pool_;
  std::vector<LaneState> lanes_;
  bool is_confirmed_ = false;
  bool any_token_is_due_ = false;

  uint32_t box_timestamp_ = 0;
  Time box_timestamp_came_{};

  uint32_t chunk_bytes_ = 0;  // 0 until it starts
  bool is_up_ = false;
  Time silent_since_ = kNever;
  Time next_probe_{};
  uint32_t unanswered_probes_ = 0;
};

}  // namespace sumbox
