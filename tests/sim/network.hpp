#pragma once

#include <map>
#include <memory>
#include <vector>

#include "tests/sim/scenario.hpp"
#include "tests/sim/scheduler.hpp"

namespace sumbox::sim {

struct Packet {
  Endpoint from;
  Endpoint to;
  std::shared_ptr<const std::vector<std::byte>> bytes;
};

Header header_of(const Packet& packet);  // unchecked

// Hosts on one switch, whose ports have finite buffers, with the scenario's faults.
class Network {
 public:
  using Receiver = std::function<void(const Packet&)>;
  struct Counts {
    std::map<PacketType, uint64_t> sent;
    uint64_t overflows = 0;
    uint64_t forged = 0;
    std::map<Ipv4, uint64_t> bytes_to;  // that each address has been brought
  };

  Network(const Scenario& scenario, Scheduler& scheduler, Random& random)
      : scenario_(scenario), scheduler_(scheduler), random_(random) {}

  void attach(Ipv4 address, Rate rate, std::optional<uint32_t> rank, Receiver receiver);
  void subscribe(Ipv4 multicast, Ipv4 host) { subscribers_[multicast].push_back(host); }
  void unsubscribe(Ipv4 multicast, Ipv4 host) { std::erase(subscribers_[multicast], host); }
  void cut(Ipv4 host, bool is_cut = true) { hosts_.at(host).is_cut = is_cut; }
  // Both ways, from the ranks whose bit, modulo 64, is set.
  void cut_from(Ipv4 port, uint64_t ranks) { hosts_.at(port).cut_from = ranks; }
  // From here on, what `host` sends can reach only `peer`.
  void cable(Ipv4 host, Ipv4 peer) { hosts_.at(host).only_peer = peer; }

  void send(Endpoint from, const Outgoing& datagram);
  // When the host's own link will have sent all that it has been given.
  Time idle_at(Ipv4 host) const { return hosts_.at(host).up.busy_until; }

  // A sample of what was sent, with when; and sending it all again, a little early or late.
  using Recording = std::vector<std::pair<Time, Packet>>;
  Recording take_recording() { return std::move(recording_); }
  void replay(const Recording& recording);

  const Counts& counts() const { return counts_; }

 private:
  struct Link {
    Rate rate;
    Time busy_until{};

    Time carry(size_t datagram_bytes, Time now);
  };
  struct Attachment {
    Link up;
    Link down;
    std::optional<uint32_t> rank;
    Receiver receiver;
    bool is_cut = false;
    uint64_t cut_from = 0;
    std::optional<Ipv4> only_peer;

    bool shuns(const Attachment& other) const {
      return other.rank && (cut_from >> *other.rank % 64 & 1) != 0;
    }
  };

  void route(const Packet& packet);
  void forward(Packet packet, Attachment& host);
  void send_forgery(const Packet& seen, Attachment& host, Time arrival);
  Packet corrupted(Packet packet);

  const Scenario& scenario_;
  Scheduler& scheduler_;
  Random& random_;
  std::map<Ipv4, Attachment> hosts_;
  std::map<Ipv4, std::vector<Ipv4>> subscribers_;
  Recording recording_;
  Packet overheard_;
  Counts counts_;
};

}  // namespace sumbox::sim
