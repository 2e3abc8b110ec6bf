#include "tests/sim/network.hpp"

#include <bit>

#include "tests/sim/checked_pool.hpp"
#include "tests/sim/forger.hpp"

namespace sumbox::sim {
namespace {

constexpr size_t kMostRecorded = 2000;

}  // namespace

Header header_of(const Packet& packet) {
  Header header;
  std::memcpy(static_cast<void*>(&header), packet.bytes->data(),
              std::min(kHeaderBytes, packet.bytes->size()));
  return header;
}

Time Network::Link::carry(size_t datagram_bytes, Time now) {
  return busy_until = std::max(busy_until, now) + rate.time_for(bytes_on_link(datagram_bytes));
}

void Network::attach(Ipv4 address, Rate rate, std::optional<uint32_t> rank, Receiver receiver) {
  hosts_[address] = {{rate}, {rate}, rank, std::move(receiver)};
}

void Network::send(Endpoint from, const Outgoing& datagram) {
  Attachment& host = hosts_.at(from.address);
  if (host.is_cut || (host.only_peer && host.only_peer != datagram.to.endpoint.address)) return;
  Packet packet{from, datagram.to.endpoint,
                std::make_shared<std::vector<std::byte>>(flatten(datagram))};
  ++counts_.sent[header_of(packet).type];
  if (scenario_.has_stale_packets && recording_.size() < kMostRecorded) {
    recording_.emplace_back(scheduler_.now(), packet);
  }
  scheduler_.at(host.up.carry(datagram.size(), scheduler_.now()) + scenario_.latency,
                [this, packet = std::move(packet)] { route(packet); });
}

void Network::replay(const Recording& recording) {
  for (const auto& [time, packet] : recording) {
    scheduler_.at(time + random_.up_to(2ms) - 1ms, [this, stale = packet] { route(stale); });
  }
}

void Network::route(const Packet& packet) {
  if (packet.bytes->size() + kIpAndUdpBytes > scenario_.switch_mtu) return;
  if (!packet.to.address.is_multicast()) return forward(packet, hosts_.at(packet.to.address));
  if (scheduler_.elapsed() >= scenario_.multicast_lasts) return;
  for (const Ipv4 subscriber : subscribers_[packet.to.address])
    forward(packet, hosts_.at(subscriber));
}

void Network::forward(Packet packet, Attachment& host) {
  const Time now = scheduler_.now();
  if (host.is_cut || random_.chance(scenario_.loss)) return;
  if (!scenario_.strikes.empty()) {
    const Attachment& sender = hosts_.at(packet.from.address);
    if (host.shuns(sender) || sender.shuns(host)) return;
  }
  if (scenario_.drops && scenario_.drops({header_of(packet), host.rank, scheduler_.elapsed(),
                                          packet.from.address, packet.bytes->size()}))
    return;
  if (host.down.busy_until > now + host.down.rate.time_for(scenario_.switch_buffer)) {
    ++counts_.overflows;
    return;
  }
  counts_.bytes_to[packet.to.address] += packet.bytes->size();
  const Time arrival = host.down.carry(packet.bytes->size(), now) + scenario_.latency;
  const auto deliver = [&](Duration delay) {
    scheduler_.at(arrival + delay, [&host, packet] { host.receiver(packet); });
  };
  if (random_.chance(scenario_.forgery)) send_forgery(packet, host, arrival);
  // Some copies come much later, when their slot has long been reused.
  if (random_.chance(scenario_.duplication))
    deliver(random_.up_to(random_.pick<Duration>({10us, 50ms})));
  if (random_.chance(scenario_.corruption)) packet = corrupted(packet);
  deliver(random_.chance(scenario_.reordering) ? random_.up_to(scenario_.reorder_delay) : 0ns);
}

// It always wins the race with the real one.
void Network::send_forgery(const Packet& seen, Attachment& host, Time arrival) {
  const Packet earlier = std::exchange(overheard_, seen);
  const Packet forged = forge(seen, earlier.bytes ? earlier : seen, random_);
  Attachment& target = forged.to == seen.to ? host : hosts_.at(forged.to.address);
  ++counts_.forged;
  scheduler_.at(arrival - 1ns, [&target, forged] { target.receiver(forged); });
}

Packet Network::corrupted(Packet packet) {
  std::vector<std::byte> bytes = *packet.bytes;
  const size_t place = random_.between(0, (random_.chance(0.5) ? kHeaderBytes : bytes.size()) - 1);
  if (random_.chance(0.2)) {
    bytes.resize(random_.chance(0.5) && bytes.size() > kHeaderBytes ? kHeaderBytes : place);
  } else {
    bytes[place] ^= std::byte{1} << random_.between(0, 7);
  }
  packet.bytes = std::make_shared<std::vector<std::byte>>(std::move(bytes));
  return packet;
}

}  // namespace sumbox::sim
