#include "worker/udp_transport.hpp"

#include <fmt/core.h>
#include <linux/sockios.h>
#include <netinet/in.h>
#include <sys/ioctl.h>

#include <algorithm>
#include <cstdio>
#include <set>

#include "base/port_settings.hpp"
#include "base/setup_error.hpp"
#include "net/route.hpp"
#include "worker/fork_guard.hpp"

namespace sumbox {
namespace {

constexpr size_t kOutboxDatagrams = kMaxLanes;  // probing needs one for each lane
constexpr uint64_t kMostBytesInFlight = 9 * kMiB / 4;
constexpr size_t kMostBurstsInATurn = 64;  // so that a flood cannot hold up the heartbeats

// When the kernel got the datagram that was read last. Without this, the time that a busy host
// takes to schedule this thread would look to the box like a queue in the network.
Time latest_arrival(const UdpQueue& queue) {
  timespec stamp{};
  if (ioctl(queue.descriptor(), SIOCGSTAMPNS, &stamp) != 0) return kNever;
  const Duration wall_clock = std::chrono::system_clock::now().time_since_epoch();
  return clock_now() - (wall_clock - (stamp.tv_sec * 1s + stamp.tv_nsec * 1ns));
}

}  // namespace

UdpTransport::UdpTransport(std::string ifname, Poller& poller)
    : ifname_(std::move(ifname)), poller_(poller), outbox_(kOutboxDatagrams) {
  if (!ifname_.empty())
    route_to(*parse_ipv4("127.0.0.1"), ifname_);  // only for its check of the name
}

BufferPool& UdpTransport::open(uint32_t chunk_bytes) {
  send_buffers_ = std::min<uint64_t>(kMostBytesInFlight / chunk_bytes, Shape::kMaxWindow / 4);
  pool_.emplace(send_buffers_ + kOutboxDatagrams + Queue::kBurst + 2 * UdpQueue::kSpareBuffers,
                kHeaderBytes + chunk_bytes);
  unicast_.emplace(*pool_, UdpOptions{.ifname = ifname_});
  unicast_->set_segmentation(false);
  poller_.watch(unicast_->descriptor(), Poller::kUnicast);
  return *pool_;
}

std::optional<uint32_t> UdpTransport::mtu_towards(Ipv4 address) {
  const std::optional<Route> route = route_to(address, ifname_);
  return route ? std::optional(route->mtu) : std::nullopt;
}

void UdpTransport::set_dscp(uint8_t dscp) {
  const int type_of_service = dscp << 2;
  setsockopt(unicast_->descriptor(), IPPROTO_IP, IP_TOS, &type_of_service, sizeof type_of_service);
}

bool UdpTransport::listen(const message::PortOffer& port) {
  const std::optional<Route> route = route_to(port.address, ifname_);
  if (!route) return false;
  try {
    multicast_.emplace(*pool_, UdpOptions{.local = {port.multicast, port.udp_port},
                                          .ifname = ifname_,
                                          .multicast_interface = route->source,
                                          .join_multicast = true});
  } catch (const SetupError& error) {
    warn(fmt::format("results will come by unicast: {}", error.what()));
    return false;
  }
  poller_.watch(multicast_->descriptor(), Poller::kMulticast);
  return true;
}

uint32_t UdpTransport::max_in_flight(uint32_t chunk_bytes) {
  return std::min<size_t>(send_buffers_, unicast_->backlog_packets(kHeaderBytes + chunk_bytes));
}

void UdpTransport::warn(const std::string& text) {
  static auto* const given = new std::set<std::string>;  // once a process, not once a group
  const auto lock = hold_off_fork();
  if (given->insert(text).second) std::fprintf(stderr, "sumbox: warning: %s\n", text.c_str());
}

void UdpTransport::receive(uint32_t ready, Session& session, Time now) {
  // Results of both sockets share a counter. Reading multicast last means that a unicast packet
  // never seems to have overtaken one that is only waiting in the other socket.
  const bool got_unicast = (ready & Poller::kUnicast) != 0 && drain(*unicast_, session, now);
  if (multicast_ && (got_unicast || (ready & Poller::kMulticast) != 0))
    drain(*multicast_, session, now);
}

bool UdpTransport::drain(UdpQueue& queue, Session& session, Time now) {
  for (size_t bursts = 0; bursts < kMostBurstsInATurn; ++bursts) {
    const size_t count = queue.receive(burst_, now);
    if (count == 0) return bursts > 0;
    const Time arrived = std::min(latest_arrival(queue), now);
    for (Incoming& datagram : std::span(burst_).first(count)) {
      session.receive({datagram.bytes.bytes(), datagram.from.endpoint.address, arrived}, now);
      datagram.bytes = {};
    }
  }
  return true;
}

bool UdpTransport::send(Session& session, Time now) {
  // The session is polled even when the socket is stuck, since its timers must run.
  for (flush();;) {
    session.poll(now, outbox_);
    const bool may_have_more = outbox_.full();
    if (!flush()) return false;
    if (!may_have_more) return true;
  }
}

bool UdpTransport::flush() {
  while (!outbox_.empty()) {
    const size_t sent = unicast_->send(outbox_.pending());
    if (sent == 0) return false;
    outbox_.drop_front(sent);
  }
  return true;
}

void UdpTransport::stop() {
  if (unicast_) poller_.ignore(unicast_->descriptor());
  if (multicast_) poller_.ignore(multicast_->descriptor());
}

}  // namespace sumbox
