#include "protocol/box/path_table.hpp"

namespace sumbox {
namespace {

// One reply reaches every rank on the port, so a thousand probes need not get a thousand.
constexpr Duration kMulticastReplyInterval = 2ms;

}  // namespace

PathTable::PathTable(const plan::Open& plan, uint8_t lane)
    : identity_{.lane = lane, .group = plan.group, .epoch = plan.epoch},
      secret_(plan.secret),
      paths_(plan.cookies.size()) {
  for (const Endpoint& multicast : plan.multicast) ports_.push_back({.multicast = multicast});
}

Header PathTable::header(PacketType type, uint16_t rank) const {
  Header header = identity_;
  header.type = type;
  header.rank = rank;
  return header;
}

void PathTable::answer_probe(Arrival probe, Time now, Outbox& outbox) {
  const uint64_t token = token_for(probe);
  if (probe.header.sequence == token && !is_confirmed(probe)) {
    set(probe.header.rank, {.peer = probe.from, .port = probe.port, .confirmed = true});
  }
  if (outbox.size() >= kOutboxRoomForAnswers) return;

  if (!probe.header.has(flag::kMulticast)) {
    Header reply = header(PacketType::probe_reply, probe.header.rank);
    reply.sequence = token;
    reply.counter = probe.header.counter;
    reply.flags = is_confirmed(probe) ? flag::kConfirmed : 0;
    outbox.push(seal(reply, probe.from, Payload(std::move(probe.payload))));
    return;
  }
  PortState& port = ports_[probe.port];
  if (is_confirmed(probe) && port.multicast.address.is_multicast() &&
      now >= port.next_multicast_reply) {
    port.next_multicast_reply = now + kMulticastReplyInterval;
    outbox.push(seal(header(PacketType::probe_reply, kEveryRank), Peer{port.multicast},
                     Payload(std::move(probe.payload))));
  }
}

bool PathTable::follow(const Arrival& arrival, Outbox& outbox) {
  if (is_confirmed(arrival)) {
    set(arrival.header.rank, {.peer = arrival.from,
                              .port = arrival.port,
                              .confirmed = true,
                              .hears_multicast = arrival.header.has(flag::kMulticast)});
    return true;
  }
  if (outbox.size() < kOutboxRoomForAnswers) {
    Header offer = header(PacketType::probe_reply, arrival.header.rank);
    offer.sequence = token_for(arrival);
    outbox.push(seal(offer, arrival.from));
  }
  return false;
}

std::optional<Peer> PathTable::multicast_on(uint8_t port) const {
  const PortState& state = ports_[port];
  if (state.listeners < 2 || !state.multicast.address.is_multicast()) return std::nullopt;
  return Peer{state.multicast};
}

bool PathTable::is_confirmed(const Arrival& arrival) const {
  const Path& path = paths_[arrival.header.rank];
  return path.confirmed && path.port == arrival.port && path.peer.endpoint == arrival.from.endpoint;
}

uint64_t PathTable::token_for(const Arrival& arrival) const {
  const auto [address, udp_port] = arrival.from.endpoint;
  return keyed_hash(secret_, std::array<uint64_t, 5>{arrival.header.rank, identity_.lane,
                                                     arrival.port, address.value, udp_port});
}

void PathTable::set(uint16_t rank, const Path& path) {
  const Path old = std::exchange(paths_[rank], path);
  ports_[old.port].ranks -= old.confirmed;
  ports_[old.port].listeners -= old.hears_multicast;
  ports_[path.port].ranks += path.confirmed;
  ports_[path.port].listeners += path.hears_multicast;
}

}  // namespace sumbox
