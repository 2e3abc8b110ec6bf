#pragma once

#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <variant>

#include "control/actions.hpp"
#include "control/config.hpp"

namespace sumbox {

// 64 bits that nobody can guess; in the simulator, its seeded generator.
using Entropy = std::function<uint64_t()>;

// The control connections: how many there may be, who is behind each, and whether it is alive.
class Gate {
 public:
  struct Seat {
    GroupId group;
    uint32_t rank;
  };
  struct Connection {
    Ipv4 address;
    std::string nonce;
    Time heard;
    std::optional<Seat> seat;  // once it has joined
  };

  static constexpr Duration kGreetingTimeout = 5s;

  Gate(const Config& config, Entropy entropy, Actions& actions);

  // Challenges a newcomer. False if the box is full.
  bool open(ConnectionId id, Ipv4 address, Time now);
  Connection* find(ConnectionId id);
  size_t size() const { return connections_.size(); }

  // The tenant whose token the join proves, or why it is refused. It lasts as long as the gate.
  std::variant<const Tenant*, Failure> check(ConnectionId id, const message::Join& join);
  void seat(ConnectionId id, Seat seat);
  void forget(ConnectionId id);  // and leaves it open
  // Sends the failure, if any, and hangs up.
  void dismiss(const std::vector<ConnectionId>& ids, const std::optional<Failure>& failure);
  void dismiss_all(const Failure& failure);

  // Sends heartbeats and drops strangers who say nothing. Returns the members that are silent.
  std::vector<ConnectionId> tick(Time now);

 private:
  const Tenant* listed(std::string_view name) const;
  const Tenant* admit(const Tenant& tenant) { return &(admitted_[tenant.name] = tenant); }

  const Config& config_;
  Entropy entropy_;
  Actions& actions_;
  std::map<std::string, Tenant> admitted_;  // copies, since a reload replaces the config's
  std::map<ConnectionId, Connection> connections_;
  std::set<ConnectionId> strangers_;  // not yet joined; ids grow, so the oldest is first
  Time next_heartbeat_{};
};

}  // namespace sumbox
