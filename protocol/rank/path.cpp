#include "protocol/rank/path.hpp"

#include <cstring>

namespace sumbox {
namespace {

constexpr Duration kLongestHold = 100ms;  // beyond which the clocks' drift would spoil the echo

// Both must pass before multicast counts as broken, so that a burst of loss does not end it.
constexpr uint32_t kMissesToGiveUp = 8;
constexpr Duration kSilenceToGiveUp = 50ms;
constexpr Duration kMulticastRetry = 1s;

}  // namespace

Path::Path(const Header& identity, const message::PortOffer& port, uint32_t lanes, BufferPool& pool)
    : identity_(identity), port_(port), pool_(pool), lanes_(lanes) {}

Header Path::header(PacketType type, uint8_t lane, Time now) const {
  Header header = identity_;
  header.type = type;
  header.lane = lane;
  header.flags = hears_multicast_ ? flag::kMulticast : 0;
  // Adding the hold takes the wait for slower ranks out of the round trip that the box sees.
  const Duration held = now - box_timestamp_came_;
  if (box_timestamp_ != 0 && held < kLongestHold)
    header.timestamp = box_timestamp_ + to_ticks(held);
  return header;
}

Outgoing Path::seal(const Header& header, const Payload& payload) const {
  const Endpoint to{port_.address, static_cast<uint16_t>(port_.udp_port + header.lane)};
  return sumbox::seal(header, Peer{to}, payload);
}

std::optional<Outgoing> Path::probe(uint8_t lane, uint32_t padding, uint8_t flags,
                                    uint16_t label) const {
  Header header = identity_;
  header.type = PacketType::probe;
  header.lane = lane;
  header.flags = flags;
  header.sequence = lanes_[lane].token;
  header.counter = label;
  if (padding == 0) return seal(header);

  Buffer zeros = pool_.allocate();
  if (!zeros) return std::nullopt;
  zeros.truncate(padding);
  std::memset(zeros.data(), 0, padding);
  return seal(header, Payload(std::move(zeros)));
}

void Path::observe(const Header& header, size_t payload_bytes, Time arrived) {
  const bool is_probe_reply = header.type == PacketType::probe_reply;
  if (!is_probe_reply) {
    box_timestamp_ = header.timestamp;
    box_timestamp_came_ = arrived;
  }
  if (header.type == PacketType::result && !header.chunk.is_for_one_rank()) {
    is_sent_unicast_ = header.rank != kEveryRank && !header.has(flag::kMulticast);
  }
  if (header.rank == kEveryRank) {
    if (!is_listening() || (is_probe_reply && payload_bytes < multicast_bytes_)) return;
    hears_multicast_ = true;
    multicast_misses_ = 0;
    multicast_heard_ = arrived;
  } else if (is_probe_reply) {
    const bool confirmed = header.has(flag::kConfirmed);
    lanes_[header.lane] = {
        .token = header.sequence, .confirmed = confirmed, .token_is_due = !confirmed};
    any_token_is_due_ |= !confirmed;
  }
}

void Path::missed_multicast(Time now) {
  if (++multicast_misses_ >= kMissesToGiveUp && now - multicast_heard_ >= kSilenceToGiveUp) {
    hears_multicast_ = false;
  }
}

void Path::maintain(Time now, Outbox& outbox) {
  const auto send = [&](std::optional<Outgoing> datagram) {
    if (datagram && !outbox.full()) outbox.push(std::move(*datagram));
  };
  if (std::exchange(any_token_is_due_, false)) {
    for (size_t lane = 0; lane < lanes_.size(); ++lane) {
      if (std::exchange(lanes_[lane].token_is_due, false)) send(probe(lane, 0));
    }
  }
  if (is_listening() && !hears_multicast_ && now >= next_multicast_probe_) {
    if (next_multicast_probe_ != Time{}) send(probe(0, multicast_bytes_, flag::kMulticast));
    // One reply serves all, so higher ranks ask less often: a thousand ask 8 times a second.
    next_multicast_probe_ = now + kMulticastRetry * (identity_.rank + 1);
  }
}

}  // namespace sumbox
