#include "worker/runtime/transport.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "base/port_settings.hpp"
#include "base/setup_error.hpp"

namespace sumbox {
namespace {

constexpr size_t kOutboxDatagrams = 2 * kMaxLanes;  // probing needs some for each lane
constexpr uint64_t kMostBytesInFlight = 9 * kMiB / 4;
constexpr size_t kMostBurstsInATurn = 64;  // so that a flood cannot hold up the heartbeats
// A NIC that takes nothing for this long must not hold up the others, and its datagrams are lost.
constexpr Duration kStuckNic = 20ms;

}  // namespace

Transport::Transport(const Nics& nics, Poller::Watcher poller)
    : nics_(nics), poller_(poller), outbox_(kOutboxDatagrams) {}

std::vector<HostNic> Transport::nics(std::span<const message::PortOffer> ports) {
  std::vector<HostNic> described;
  for (ChosenNic& chosen : choose_rails(nics_, ports)) {
    rails_.push_back(std::move(chosen.nic));
    described.push_back(std::move(chosen.routes));
  }
  return described;
}

BufferPool& Transport::open(std::span<const uint8_t> rail_of_path, uint32_t chunk_bytes) {
  const size_t channels = rail_of_path.size() + 1;
  pool_.emplace(kOutboxDatagrams + Queue::kBurst + channels * Nic::kSpareBuffers,
                kHeaderBytes + chunk_bytes);
  for (const uint8_t rail : rail_of_path) {
    paths_.push_back({rail, rails_[rail]->open(*pool_)});
    poller_.watch(paths_.back().channel->descriptor(), Poller::kFirstPath << (paths_.size() - 1));
  }
  return *pool_;
}

void Transport::set_dscp(uint8_t rail, uint8_t dscp) {
  for (const OpenPath& path : paths_) {
    if (path.rail == rail) path.channel->set_dscp(dscp);
  }
}

void Transport::set_batching(uint8_t rail, bool on) {
  for (const OpenPath& path : paths_) {
    if (path.rail == rail) path.channel->set_batching(on);
  }
}

bool Transport::listen(uint8_t rail, const message::PortOffer& port) {
  try {
    multicast_ = rails_[rail]->listen(*pool_, {port.multicast, port.udp_port});
  } catch (const SetupError& error) {
    warn(fmt::format("results will come by unicast: {}", error.what()));
    return false;
  }
  poller_.watch(multicast_->descriptor(), Poller::kMulticast);
  return true;
}

void Transport::stop_listening() {
  if (multicast_) poller_.ignore(multicast_->descriptor());
  multicast_.reset();
}

// A rail's results may all come to one channel, as they do by multicast.
uint32_t Transport::max_in_flight(uint32_t chunk_bytes, size_t rails) {
  size_t backlog = SIZE_MAX;
  for (const OpenPath& path : paths_)
    backlog = std::min(backlog, path.channel->backlog_packets(kHeaderBytes + chunk_bytes));
  return std::min<size_t>(kMostBytesInFlight / chunk_bytes, backlog * rails);
}

void Transport::receive(uint32_t ready, Session& session, Time now) {
  bool got_unicast = false;
  for (size_t path = 0; path < paths_.size(); ++path) {
    if ((ready & Poller::kFirstPath << path) != 0)
      got_unicast |= drain(*paths_[path].channel, false, session, now);
  }
  // An answer tells how many results have been multicast, and those may be waiting here.
  if (multicast_ && (got_unicast || (ready & Poller::kMulticast) != 0))
    drain(*multicast_, got_unicast, session, now);
}

// A short burst has most likely emptied the channel, and if not the poller will say so.
bool Transport::drain(Channel& channel, bool to_the_end, Session& session, Time now) {
  for (size_t bursts = 0; bursts < kMostBurstsInATurn; ++bursts) {
    const size_t count = channel.receive(burst_, now);
    if (count == 0) return bursts > 0;
    // Without this, the time that a busy host takes to schedule this thread would look like a queue
    // in the network.
    const Time stamp = channel.latest_arrival();
    const Time arrived = stamp == kNever ? now : std::min(stamp, clock_now());
    for (Incoming& datagram : std::span(burst_).first(count)) {
      session.receive({datagram.bytes.bytes(), datagram.from.endpoint.address, arrived}, now);
      datagram.bytes = {};
    }
    if (count < burst_.size() && !to_the_end) break;
  }
  return true;
}

bool Transport::send(Session& session, Time now) {
  // The session is polled even when a channel is stuck, since its timers must run.
  for (flush(now);;) {
    session.poll(now, outbox_);
    const bool may_have_more = outbox_.full();
    if (!flush(now)) return false;
    if (!may_have_more) return true;
  }
}

// What a full channel leaves stays in the outbox, in order, while the other paths go on.
bool Transport::flush(Time now) {
  const std::span<Outgoing> pending = outbox_.pending();
  uint32_t full_paths = 0;
  size_t kept = 0;
  for (size_t first = 0, end = 0; first < pending.size(); first = end) {
    const uint8_t path = pending[first].lane;
    while (end < pending.size() && pending[end].lane == path) ++end;
    if ((full_paths >> path & 1) == 0)
      first += offer(paths_[path], pending.subspan(first, end - first), now);
    if (first < end) full_paths |= 1U << path;
    while (first < end) std::swap(pending[kept++], pending[first++]);
  }
  outbox_.keep_front(kept);
  return kept == 0;
}

size_t Transport::offer(OpenPath& path, std::span<Outgoing> datagrams, Time now) {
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

bool Transport::release_memory() {
  for (const OpenPath& path : paths_) path.channel->release_memory();
  if (multicast_) multicast_->release_memory();
  return !pool_ || pool_->release_memory();
}

void Transport::stop() {
  for (const OpenPath& path : paths_) poller_.ignore(path.channel->descriptor());
  stop_listening();
}

}  // namespace sumbox
