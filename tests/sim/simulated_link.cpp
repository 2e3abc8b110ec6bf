#include "tests/sim/simulated_link.hpp"

#include <fmt/core.h>

namespace sumbox::sim {

SimulatedLink::~SimulatedLink() {
  stop_listening();
  connection_->is_abandoned = true;
  connection_->to_box->write(nullptr);
}

std::optional<io::Event> SimulatedLink::serve(io::ForLink& request) {
  if (const auto* paths = std::get_if<io::OpenPaths>(&request)) return open(*paths);
  if (std::holds_alternative<io::CountBacklog>(request))
    return io::Backlog{server_.scenario.socket_packets};
  if (auto* line = std::get_if<io::Send>(&request)) {
    connection_->to_box->write(line_of(std::move(line->message)));
  } else if (auto* last = std::get_if<io::SendDatagrams>(&request)) {
    send(last->datagrams);
  } else if (const auto* subscribe = std::get_if<io::Subscribe>(&request)) {
    stop_listening();
    if (!subscribe->group) return {};
    subscription_ = {subscribe->group->address, server_.nics[subscribe->rail]};
    server_.network.subscribe(subscription_->first, subscription_->second);
  }
  return {};
}

io::Event SimulatedLink::open(const io::OpenPaths& request) {
  if (!server_.opens_socket()) return io::NoPaths{"too many open files"};
  io::Paths opened{.pool = &pool_.emplace(64, request.chunk_bytes)};
  for (const Ipv4 address : server_.nics) {
    RankNic nic{.name = fmt::format("eth{}", opened.nics.size()), .address = address};
    for (size_t port = 0; port < request.ports.size(); ++port)
      nic.routes.push_back({static_cast<uint8_t>(port), kMaxMtu});
    for (size_t left = nic.paths(server_.nics.size()); left > 0; --left)
      paths_.push_back({address, server_.next_port++});
    opened.nics.push_back(std::move(nic));
  }
  return opened;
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

void SimulatedLink::receive(LinkId link, RankCore& core, Time now) {
  for (const auto& [packet, arrived] : socket_) {
    CheckedPool pool(1, packet.bytes->size());
    const Incoming datagram{{packet.from}, pool.copy_of(*packet.bytes), arrived};
    core.on_datagrams(link, {&datagram, 1}, now);
  }
  socket_.clear();
  for (const Line& message : std::exchange(*inbox_, {})) {
    if (message) {
      has_streamed_ |= std::holds_alternative<message::Replay>(*message);
      core.on_event(link, *message, now);
    } else {
      core.on_event(link, io::Disconnected{connection_->was_refused ? "Connection refused" : ""},
                    now);
    }
  }
}

void SimulatedLink::send(Outbox& outbox) {
  for (const Outgoing& datagram : outbox.pending())
    server_.network.send(paths_[datagram.source_index], datagram);
  outbox.clear();
}

}  // namespace sumbox::sim
