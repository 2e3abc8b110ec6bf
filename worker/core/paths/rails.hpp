#pragma once

#include <optional>
#include <utility>
#include <vector>

#include "worker/core/paths/multicast_watch.hpp"
#include "worker/core/paths/path_balancer.hpp"
#include "worker/core/paths/rail.hpp"

namespace sumbox {

// All of a rank's ways to the box.
class Rails {
 public:
  // `identity` holds the group, epoch, rank and cookie. Every NIC has a route.
  Rails(const Header& identity, const SessionKey& key, const message::Welcome& welcome,
        io::Paths opened, LinkIo io);
  Rails(const Rails&) = delete;
  Rails& operator=(const Rails&) = delete;

  const Sealer& sealer() const { return sealer_; }
  std::span<Rail> all() { return rails_; }
  Path& path(uint8_t index) { return paths_[index]; }
  Rail& rail_of(uint8_t path) { return rails_[rail_of_path_[path]]; }
  size_t path_count() const { return paths_.size(); }
  PathBalancer& balancer() { return *balancer_; }
  // What the buffers of the rails that are up can hold.
  uint32_t max_in_flight() const;
  void set_backlog(const io::Backlog& backlog) { backlog_ = backlog; }
  MulticastWatch& multicast() { return multicast_; }

  // Reads the header, checks that the box has sealed the packet for this rank, and decrypts it.
  Verdict open(const Incoming& datagram, Header& header) const;
  // Learns what a packet that has opened shows about the paths.
  void observe(const Header& header, size_t payload_bytes, Time arrived);
  // A packet that the box should answer.
  Header header(PacketType type, uint8_t path, uint8_t lane, Time now);

  // Subscribes to multicast if one plain NIC is all that is up, and otherwise ends that: a switch
  // that floods would put every result on every NIC.
  void update_listening(uint32_t chunk_bytes, Time now);
  Rail* listener() { return listening_ ? &rails_[listening_->rail] : nullptr; }

  // With the group's chunk size.
  void start(uint32_t chunk_bytes);
  // Looks after every path and rail, and says whether the set of usable paths has changed.
  bool maintain(Time now, Duration round_trip, Outbox& outbox);
  Time deadline(Duration round_trip) const;
  // What the box has not yet been told.
  void report_changes();
  // Over the next usable path in turn.
  void send_note(const Message& message, Time now, Outbox& outbox);
  // Over every path, since it will not be repeated.
  void send_last_note(const Message& message);

 private:
  struct Subscription {
    uint8_t rail;
    uint8_t port;
    bool operator==(const Subscription&) const = default;
  };

  Header identity_;
  Sealer sealer_;
  LinkIo io_;
  std::vector<message::PortOffer> ports_;
  uint32_t lanes_;
  std::vector<uint8_t> rail_of_path_;
  std::vector<Path> paths_;
  std::vector<Rail> rails_;
  std::optional<PathBalancer> balancer_;  // from the start on
  uint32_t chunk_bytes_ = 0;
  io::Backlog backlog_;

  MulticastWatch multicast_;
  std::optional<Subscription> listening_;
  struct Reported {
    uint8_t port;
    bool up;
    uint32_t reaches;
    bool operator==(const Reported&) const = default;
  };
  std::vector<std::optional<Reported>> reported_;
  size_t note_path_ = 0;
};

}  // namespace sumbox
