#include "tests/sim/simulated_link.hpp"

#include <fmt/core.h>

namespace sumbox::sim {

SimulatedLink::SimulatedLink(Server& server, std::shared_ptr<Connection> connection,
                             std::shared_ptr<Inbox> inbox)
    : server_(server), connection_(std::move(connection)), inbox_(std::move(inbox)) {
  server_.links.push_back(this);
}

SimulatedLink::~SimulatedLink() {
  std::erase(server_.links, this);
  stop_listening();
  connection_->is_abandoned = true;
  connection_->to_box->write(nullptr);
}

std::vector<HostNic> SimulatedLink::nics(std::span<const message::PortOffer> ports) {
  std::vector<HostNic> nics;
  for (const Ipv4 address : server_.nics) {
    HostNic nic{.name = fmt::format("eth{}", nics.size()), .address = address};
    for (size_t port = 0; port < ports.size(); ++port)
      nic.routes.push_back({static_cast<uint8_t>(port), kMaxMtu});
    nics.push_back(std::move(nic));
  }
  return nics;
}

BufferPool& SimulatedLink::open(std::span<const uint8_t> rail_of_path, uint32_t chunk_bytes) {
  server_.open_socket();
  for (const uint8_t rail : rail_of_path)
    paths_.push_back({server_.nics[rail], server_.next_port++});
  return pool_.emplace(64, chunk_bytes);
}

void SimulatedLink::reset() {
  connection_->was_reset = true;
  for (Pipe* pipe : {connection_->to_box.get(), connection_->to_rank.get()}) {
    pipe->forget();
    pipe->write(nullptr);
  }
}

void SimulatedLink::change_ports() {
  for (Endpoint& path : paths_) path.port = server_.next_port++;
}

bool SimulatedLink::listen(uint8_t rail, const message::PortOffer& port) {
  subscription_ = {port.multicast, server_.nics[rail]};
  server_.network.subscribe(port.multicast, server_.nics[rail]);
  return true;
}

void SimulatedLink::stop_listening() {
  if (const auto old = std::exchange(subscription_, {}))
    server_.network.unsubscribe(old->first, old->second);
}

bool SimulatedLink::take(const Packet& packet, Time now) {
  const bool is_subscribed = subscription_ && subscription_->first == packet.to.address;
  if (!is_subscribed && std::ranges::count(paths_, packet.to) == 0) return false;
  if (socket_.size() > server_.scenario.socket_packets + 8) {
    ++server_.socket_overflows;
    return false;
  }
  socket_.emplace_back(packet, now);
  return true;
}

void SimulatedLink::receive(Session& session, Time now) {
  for (const auto& [packet, arrived] : socket_) {
    std::vector<std::byte> own = *packet.bytes;
    session.receive({own, packet.from.address, arrived}, now);
  }
  socket_.clear();
  for (const Line& message : std::exchange(*inbox_, {})) {
    if (message) {
      session.receive(*message, now);
    } else {
      session.disconnected(connection_->was_refused ? "Connection refused" : "");
    }
  }
}

Time SimulatedLink::send(Session& session, Time now) {
  has_streamed_ |= session.is_streaming();
  for (bool more = true; more; outbox_.clear()) {
    session.poll(now, outbox_);
    more = outbox_.full();
    for (const Outgoing& datagram : outbox_.pending())
      server_.network.send(paths_[datagram.lane], datagram);
  }
  for (Message& message : session.take_messages())
    connection_->to_box->write(line_of(std::move(message)));
  return session.deadline();
}

}  // namespace sumbox::sim
