#include "join.hpp"

#include <sched.h>

#include <algorithm>

namespace sumbox::generator {
namespace {

// Each rank probes, and then returns the token in the answer.
void confirm_paths(const LoadGroup::Terms& terms, Cable& cable) {
  constexpr size_t kRanksAtOnce = 64;  // the box answers only while its outbox is shallow
  const Sealer sealer(terms.key, Sealer::Side::rank);
  const auto probe = [&](uint16_t rank, uint64_t token) {
    cable.send_alone(terms.port, terms.header(PacketType::probe, rank, token), sealer);
  };
  const size_t ranks = terms.cookies.size();
  const Time deadline = std::chrono::steady_clock::now() + kSilenceLimit;
  for (size_t probed = 0, confirmed = 0; confirmed < ranks;) {
    while (probed < std::min(ranks, confirmed + kRanksAtOnce)) probe(probed++, 0);
    cable.flush();
    cable.receive([&](const Header& reply, std::span<const std::byte>) {
      if (reply.has(flag::kConfirmed)) {
        ++confirmed;
      } else {
        probe(reply.rank, reply.sequence);
      }
    });
    if (std::chrono::steady_clock::now() > deadline) {
      throw SetupError("the box does not answer probes: check that the memif is its first port");
    }
    sched_yield();  // the box's control thread may share this core
  }
}

}  // namespace

LoadGroup::Terms join_group(Endpoint box, const std::string& job, uint32_t ranks, Cable& cable,
                            Heartbeats& heartbeats) {
  std::vector<ControlConnection> connections;
  while (connections.size() < ranks) connections.emplace_back(box);
  message::Join join{.version = kProtocolVersion,
                     .job = job,
                     .size = ranks,
                     .host = "generator",
                     .timeout_ms = 30'000,
                     .launch = job};
  std::vector<std::string> nonces;
  for (join.rank = 0; join.rank < ranks; ++join.rank) {
    nonces.push_back(connections[join.rank].await<message::Challenge>().nonce);
    connections[join.rank].send(join);
  }

  LoadGroup::Terms terms;
  for (join.rank = 0; join.rank < ranks; ++join.rank) {
    const auto welcome = connections[join.rank].await<message::Welcome>();
    terms.key = unwrap_key(welcome.key, "", nonces[join.rank], join).value();
    if (welcome.lanes != 1) throw SetupError("the generator feeds one lane: give the box one core");
    terms.id = welcome.group;
    terms.epoch = welcome.epoch;
    terms.port = {welcome.ports.at(0).address, welcome.ports.at(0).udp_port};
    terms.cookies.push_back(welcome.cookie);
  }
  confirm_paths(terms, cable);

  for (uint32_t rank = 0; rank < ranks; ++rank) {
    connections[rank].send(message::RailState{
        .nic = "memif", .address = Cable::address_of(rank), .paths = 1, .up = true, .reaches = 1});
    connections[rank].send(message::Ready{cable.chunk_bytes(), Shape::kMaxWindow});
  }
  for (ControlConnection& connection : connections) {
    terms.start = connection.await<message::Start>();
    connection.keep_alive();
    heartbeats.add(std::move(connection));
  }
  if (terms.start.chunk_bytes != cable.chunk_bytes()) {
    throw SetupError("the box's port does not carry chunks of that size: raise its `mtu`");
  }
  return terms;
}

}  // namespace sumbox::generator
