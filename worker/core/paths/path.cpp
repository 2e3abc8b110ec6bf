#include "worker/core/paths/path.hpp"

#include <cstring>

namespace sumbox {
namespace {

constexpr Duration kLongestHold = 100ms;  // beyond which the clocks' drift would spoil the echo
constexpr Duration kClockMemory = 1min;   // well before the timestamp wraps

// A path is down after about 0.1 s. Being wrong costs little, since one reply brings it back.
constexpr Duration kSuspectAfter = 20ms;
constexpr Duration kProbeInterval = 10ms;
constexpr uint32_t kProbesToGiveUp = 8;
constexpr Duration kProbeIntervalWhileDown = 100ms;

Endpoint endpoint_of(const message::PortOffer& port) { return {port.address, port.udp_port}; }

}  // namespace

Path::Path(const Header& identity, const Sealer& sealer, uint32_t lanes, BufferPool& pool)
    : identity_(identity), sealer_(sealer), pool_(pool), lanes_(lanes) {}

Outgoing Path::seal_for(Endpoint box, const Header& header, const Payload& payload) const {
  box.port += header.lane;
  Outgoing datagram = sealer_.seal(header, Peer{box}, payload);
  datagram.source_index = header.path;
  return datagram;
}

void Path::send_padded(Endpoint box, Header header, const Probe& probe, Outbox& outbox) const {
  header.type = PacketType::probe;
  header.lane = probe.lane;
  header.flags = probe.flags;
  header.counter = probe.label;
  Buffer zeros = probe.padding > 0 ? pool_.allocate() : Buffer();
  if (outbox.full() || (probe.padding > 0 && !zeros)) return;
  zeros.truncate(probe.padding);
  std::ranges::fill(zeros.bytes(), std::byte{0});
  outbox.push(seal_for(box, header, sealer_.authenticate(std::move(zeros))));
}

void Path::aim_at(const message::PortOffer& port) {
  to_ = endpoint_of(port);
  std::ranges::fill(lanes_, LaneState{.token_is_due = true});
  is_confirmed_ = false;
  any_token_is_due_ = true;
  next_probe_ = {};
}

Header Path::header(PacketType type, uint8_t lane, Time now) const {
  Header header = identity_;
  header.type = type;
  header.lane = lane;
  header.counter_space = identity_.path;
  // Adding the hold takes the wait for slower ranks out of the round trip that the box sees.
  const Duration held = now - box_timestamp_came_;
  if (box_timestamp_ != 0 && held < kLongestHold)
    header.timestamp = box_timestamp_ + to_ticks(held);
  return header;
}

Outgoing Path::seal(const Header& header, const Payload& payload) const {
  return seal_for(to_, header, payload);
}

Outgoing Path::unsealed(const Header& header, Buffer payload) const {
  const Endpoint box{to_.address, static_cast<uint16_t>(to_.port + header.lane)};
  Outgoing datagram = Sealer::unsealed(header, Peer{box}, std::move(payload));
  datagram.source_index = header.path;
  return datagram;
}

void Path::send_probe(const Probe& probe, Outbox& outbox) const {
  Header header = identity_;
  header.sequence = lanes_[probe.lane].token;
  send_padded(to_, header, probe, outbox);
}

void Path::probe_port(const message::PortOffer& port, const Probe& probe, Outbox& outbox) const {
  send_padded(endpoint_of(port), identity_, probe, outbox);
}

void Path::send_note(std::string_view line, Outbox& outbox) const {
  Buffer bytes = pool_.allocate();
  if (outbox.full() || !bytes || line.size() > bytes.size()) return;
  bytes.truncate(line.size());
  std::memcpy(bytes.data(), line.data(), line.size());
  Header header = identity_;
  header.type = PacketType::note;
  outbox.push(seal(header, sealer_.authenticate(std::move(bytes))));
}

void Path::confirm_lanes(Outbox& outbox) const {
  for (size_t lane = 0; lane < lanes_.size(); ++lane) {
    if (!lanes_[lane].confirmed) send_probe({.lane = static_cast<uint8_t>(lane)}, outbox);
  }
}

void Path::observe(const Header& header, size_t payload_bytes, Time arrived) {
  answered();
  if (header.type != PacketType::probe_reply) return observe_clock(header.timestamp, arrived);

  const bool confirmed = header.has(flag::kConfirmed);
  lanes_[header.lane] = {
      .token = header.sequence, .confirmed = confirmed, .token_is_due = !confirmed};
  any_token_is_due_ |= !confirmed;
  is_confirmed_ |= std::ranges::all_of(lanes_, &LaneState::confirmed);
  is_up_ |= chunk_bytes_ > 0 && payload_bytes >= chunk_bytes_ && is_confirmed();
}

void Path::observe_clock(uint32_t box_timestamp, Time arrived) {
  // Anybody who hears the multicast can send an old result again, with its old time.
  const bool is_later = static_cast<int32_t>(box_timestamp - box_timestamp_) > 0;
  if (!is_later && box_timestamp_ != 0 && arrived - box_timestamp_came_ < kClockMemory) return;
  box_timestamp_ = box_timestamp;
  box_timestamp_came_ = arrived;
}

void Path::answered() {
  silent_since_ = kNever;
  unanswered_probes_ = 0;
}

void Path::maintain(Time now, Duration round_trip, Outbox& outbox) {
  if (std::exchange(any_token_is_due_, false)) {
    for (size_t lane = 0; lane < lanes_.size(); ++lane) {
      if (std::exchange(lanes_[lane].token_is_due, false))
        send_probe({.lane = static_cast<uint8_t>(lane)}, outbox);
    }
  }
  if (now < deadline(round_trip)) return;
  is_up_ &= unanswered_probes_++ < kProbesToGiveUp;
  confirm_lanes(outbox);
  send_probe({.padding = is_up_ ? 0 : chunk_bytes_}, outbox);
  next_probe_ = now + std::max(round_trip, is_up_ ? kProbeInterval : kProbeIntervalWhileDown);
}

Time Path::deadline(Duration round_trip) const {
  if (chunk_bytes_ == 0 || (is_up_ && silent_since_ == kNever)) return kNever;
  return is_up_ ? std::max(next_probe_, silent_since_ + kSuspectAfter + 2 * round_trip)
                : next_probe_;
}

}  // namespace sumbox
