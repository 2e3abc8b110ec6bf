#include "worker/runtime/box_sockets.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "base/setup_error.hpp"
#include "protocol/limits.hpp"
#include "worker/runtime/log.hpp"

namespace sumbox {
namespace {

constexpr size_t kOutboxDatagrams = 2 * kMaxLanes;  // probing needs some for each lane
constexpr size_t kMostBurstsInATurn = 64;           // so that a flood cannot hold up the heartbeats
// A NIC that takes nothing for this long must not hold up the others, and its datagrams are lost.
constexpr Duration kStuckNic = 20ms;

// Each source of the poller is a bit, and each further path has the next.
enum Source : uint32_t { kControl = 1, kMulticast = 2, kFirstPath = 4 };

}  // namespace

BoxSockets::BoxSockets(LinkId link, const BoxAddress::Answer& address, const Poller& poller)
    : link_(link), poller_(poller), control_(address), outbox_(kOutboxDatagrams) {
  poller_.watch(control_.descriptor(), {link_, kControl});
}

// A forked child may hold the sockets open, and the poller would then go on reporting them.
BoxSockets::~BoxSockets() {
  poller_.ignore(control_.descriptor());
  for (const OpenPath& path : paths_) poller_.ignore(path.channel->descriptor());
  if (multicast_) poller_.ignore(multicast_->descriptor());
}

void BoxSockets::receive(uint32_t sources, RankCore& core, Time now) {
  bool got_unicast = false;
  for (size_t path = 0; path < paths_.size(); ++path) {
    if ((sources & kFirstPath << path) != 0)
      got_unicast |= drain(*paths_[path].channel, false, core, now);
  }
  // An answer tells how many results have been multicast, and those may be waiting here.
  if (multicast_ && (got_unicast || (sources & kMulticast) != 0))
    drain(*multicast_, got_unicast, core, now);

  if ((sources & kControl) == 0) return;
  std::vector<Message> messages;
  const bool is_open = control_.receive(messages);
  for (Message& message : messages) core.on_event(link_, std::move(message), now);
  if (is_open) return;
  poller_.ignore(control_.descriptor());
  core.on_event(link_, io::Disconnected{control_.error()}, now);
}

// A short burst has most likely emptied the channel, and if not the poller will say so.
bool BoxSockets::drain(Channel& channel, bool to_the_end, RankCore& core, Time now) {
  for (size_t bursts = 0; bursts < kMostBurstsInATurn; ++bursts) {
    const size_t count = channel.receive(burst_, now);
    if (count == 0) return bursts > 0;
    last_received_ = now;
    is_released_ = false;
    // Without this, the time that a busy host takes to schedule this thread would look like a queue
    // in the network.
    const Time stamp = channel.latest_arrival();
    const std::span<Incoming> burst = std::span(burst_).first(count);
    core.on_datagrams(link_, burst, stamp == kNever ? now : std::min(stamp, clock_now()), now);
    for (Incoming& datagram : burst) datagram.bytes = {};
    if (count < burst_.size() && !to_the_end) break;
  }
  return true;
}

// What a full channel leaves stays in the outbox, in order, while the other paths go on.
bool BoxSockets::flush(Time now) {
  const std::span<Outgoing> pending = outbox_.pending();
  uint32_t full_paths = 0;
  size_t kept = 0;
  for (size_t first = 0, end = 0; first < pending.size(); first = end) {
    const uint8_t path = pending[first].source_index;
    while (end < pending.size() && pending[end].source_index == path) ++end;
    if ((full_paths >> path & 1) == 0)
      first += offer(paths_[path], pending.subspan(first, end - first), now);
    if (first < end) full_paths |= 1U << path;
    while (first < end) std::swap(pending[kept++], pending[first++]);
  }
  outbox_.keep_front(kept);
  return kept == 0;
}

size_t BoxSockets::offer(OpenPath& path, std::span<Outgoing> datagrams, Time now) {
  size_t taken = 0;
  while (taken < datagrams.size()) {
    const size_t sent = path.channel->send(datagrams.subspan(taken));
    if (sent == 0) {
      path.full_since = std::min(path.full_since, now);
      return now - path.full_since > kStuckNic ? datagrams.size() : taken;
    }
    path.full_since = kNever;
    taken += sent;
  }
  return taken;
}

io::Paths BoxSockets::open(const io::OpenPaths& request, const Nics& nics) {
  io::Paths opened;
  for (ChosenNic& chosen : choose_rails(nics, request.ports)) {
    rails_.push_back(std::move(chosen.nic));
    opened.nics.push_back(std::move(chosen.routes));
  }
  size_t channels = 1;  // for multicast
  for (const RankNic& nic : opened.nics) channels += nic.paths(rails_.size());
  opened.pool = &pool_.emplace(kOutboxDatagrams + Queue::kBurst + channels * Nic::kSpareBuffers,
                               kHeaderBytes + request.chunk_bytes);
  for (size_t rail = 0; rail < rails_.size(); ++rail) {
    for (size_t left = opened.nics[rail].paths(rails_.size()); left > 0; --left) {
      const uint32_t source = kFirstPath << paths_.size();
      paths_.push_back({static_cast<uint8_t>(rail), rails_[rail]->open(*pool_)});
      poller_.watch(paths_.back().channel->descriptor(), {link_, source});
    }
  }
  return opened;
}

// A rail's results may all come to one channel, as they do by multicast.
io::Backlog BoxSockets::backlog(uint32_t chunk_bytes) const {
  size_t packets = Shape::kMaxWindow;
  for (const OpenPath& path : paths_)
    packets = std::min(packets, path.channel->backlog_packets(kHeaderBytes + chunk_bytes));
  return {static_cast<uint32_t>(packets)};
}

void BoxSockets::set(const io::SetDscp& request) {
  for (const OpenPath& path : paths_) {
    if (path.rail == request.rail) path.channel->set_dscp(request.dscp);
  }
}

void BoxSockets::set(const io::SetBatching& request) {
  for (const OpenPath& path : paths_) {
    if (path.rail == request.rail) path.channel->set_batching(request.on);
  }
}

void BoxSockets::set(const io::Subscribe& request) {
  if (multicast_) poller_.ignore(multicast_->descriptor());
  multicast_.reset();
  if (!request.group) return;
  try {
    multicast_ = rails_[request.rail]->listen(*pool_, *request.group);
  } catch (const SetupError& error) {
    return warn_once(fmt::format("results will come by unicast: {}", error.what()));
  }
  poller_.watch(multicast_->descriptor(), {link_, kMulticast});
}

void BoxSockets::release_memory() {
  if (is_released_) return;
  for (const OpenPath& path : paths_) path.channel->release_memory();
  if (multicast_) multicast_->release_memory();
  is_released_ = pool_->release_memory();
}

}  // namespace sumbox
