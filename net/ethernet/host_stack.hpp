#pragma once

#include <atomic>

#include "base/units.hpp"
#include "net/ethernet/arp_cache.hpp"
#include "net/ethernet/build.hpp"
#include "net/ethernet/igmp_groups.hpp"
#include "net/ethernet/parse.hpp"

namespace sumbox::ethernet {

// What a kernel would do for a port: ARP, ping, the gateway and IGMP. All of a port's
// queues share one, and any may call it at any time, but only one may call poll().
class HostStack {
 public:
  HostStack(const Identity& self, std::optional<Ipv4> gateway, bool querier);

  const Identity& identity() const { return self_; }

  // Learns from a frame, writes its answer to `out` and returns the size; 0 for no answer.
  size_t answer(const Frame& frame, Time now, Out out);
  // Writes a frame whose time has come and returns its size; 0 when there are no more.
  size_t poll(Time now, Out out);

  // Where to send frames for a peer, if that is known.
  std::optional<Mac> next_hop(const Peer& peer) const;

  // Only a worker resolves addresses and joins groups. A stack that uses these is for one thread
  // at a time.
  ArpCache& arp_cache() { return arp_cache_; }
  IgmpGroups& igmp_groups() { return igmp_groups_; }

 private:
  // Eight bytes, so that it is atomic without a lock.
  struct alignas(8) Gateway {
    Mac mac;
    uint16_t known;
  };

  Identity self_;
  std::optional<Ipv4> gateway_;
  bool querier_;
  std::atomic<Gateway> gateway_mac_{Gateway{}};
  std::atomic<Time> silent_until_{Time::min()};  // while another querier is at work
  BackoffTimer announcement_;
  BackoffTimer gateway_request_;
  BackoffTimer query_;
  ArpCache arp_cache_;
  IgmpGroups igmp_groups_;
};

}  // namespace sumbox::ethernet
