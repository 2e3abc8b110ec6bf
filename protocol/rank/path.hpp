#pragma once

#include <optional>
#include <vector>

#include "base/outbox.hpp"
#include "protocol/messages.hpp"
#include "protocol/wire.hpp"

namespace sumbox {

// A rank's way to its port of the box: it addresses the rank's packets, keeps the box's idea of the
// rank's address right, and watches whether multicast arrives.
class Path {
 public:
  // `identity` holds the group, epoch, rank and cookie.
  Path(const Header& identity, const message::PortOffer& port, uint32_t lanes, BufferPool& pool);

  Header header(PacketType type, uint8_t lane, Time now) const;
  Outgoing seal(const Header& header, const Payload& payload = {}) const;
  // Nothing if the pool is empty. The reply carries `label` back as its counter.
  std::optional<Outgoing> probe(uint8_t lane, uint32_t padding, uint8_t flags = 0,
                                uint16_t label = 0) const;

  // For every packet from this port.
  void observe(const Header& header, size_t payload_bytes, Time arrived);
  // A result that was multicast came only when it was asked for.
  void missed_multicast(Time now);
  // Returns tokens that the box has offered, and tries now and then whether multicast is back.
  void maintain(Time now, Outbox& outbox);

  // From here on, multicast of this size counts as heard.
  void listen_for(uint32_t chunk_bytes) { multicast_bytes_ = chunk_bytes; }

  const message::PortOffer& port() const { return port_; }
  bool is_listening() const { return multicast_bytes_ > 0; }
  bool hears_multicast() const { return hears_multicast_; }
  // A port's only listener hears multicast, but is sent none.
  bool gets_multicast() const { return hears_multicast_ && !is_sent_unicast_; }
  bool is_confirmed(uint8_t lane) const { return lanes_[lane].confirmed; }

 private:
  struct LaneState {
    uint64_t token = 0;
    bool confirmed = false;
    bool token_is_due = false;
  };

  Header identity_;
  message::PortOffer port_;
  BufferPool& pool_;
  std::vector<LaneState> lanes_;
  bool any_token_is_due_ = false;

  uint32_t box_timestamp_ = 0;
  Time box_timestamp_came_{};

  uint32_t multicast_bytes_ = 0;
  bool hears_multicast_ = false;
  bool is_sent_unicast_ = false;
  uint32_t multicast_misses_ = 0;
  Time multicast_heard_{};
  Time next_multicast_probe_{};
};

}  // namespace sumbox
