#pragma once

#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <variant>

#include "control/groups/context.hpp"

namespace sumbox {

struct MemberId {
  GroupId group;
  uint32_t rank;
};

// The control connections: how many there may be, who is behind each, and whether it is alive.
class ConnectionTable {
 public:
  struct Connection {
    Ipv4 address;
    std::string nonce;
    Time heard;
    std::optional<MemberId> member;  // once it has joined
  };

  static constexpr Duration kGreetingTimeout = 5s;

  explicit ConnectionTable(ControlContext& context) : context_(context) {}

  // Challenges a new connection. False if the box is full.
  bool open(ConnectionId id, Ipv4 address);
  bool is_full() const { return connections_.size() >= context_.config.max_connections; }
  std::string describe_full() const;
  Connection* find(ConnectionId id);
  size_t size() const { return connections_.size(); }

  // The tenant whose token it proves, or why it is refused. A tenant lasts as long as the table.
  std::variant<const Tenant*, Failure> check(ConnectionId id, const message::Join& join);
  std::variant<const Tenant*, Failure> check(ConnectionId id, const message::Why& why);
  // For the answer to a join that has passed that check.
  std::string wrap(const SessionKey& key, ConnectionId id, const message::Join& join) const;
  // The config's tenants have changed. One that is gone keeps its last limits.
  void reconfigure();
  void bind(ConnectionId id, MemberId member);
  void forget(ConnectionId id);  // and leaves it open
  // Sends the failure, if any, and hangs up.
  void close(const std::vector<ConnectionId>& ids, const std::optional<Failure>& failure);
  void close_all(const Failure& failure);

  // Sends heartbeats and drops connections that send no join. Returns the members that are silent.
  std::vector<ConnectionId> tick();
  // The box itself has stood still for so long, which is nobody else's silence.
  void discount_pause(Duration pause);

 private:
  using Prover = std::function<std::string(std::string_view token)>;
  std::variant<const Tenant*, Failure> identify(const std::string& name, const std::string& proof,
                                                const Prover& prove);
  const Tenant* listed(std::string_view name) const {
    return find_tenant(context_.config.tenants, name);
  }
  const Tenant* admit(const Tenant& tenant) { return &(admitted_[tenant.name] = tenant); }

  ControlContext& context_;
  std::map<std::string, Tenant> admitted_;  // copies, since a reload replaces the config's
  std::map<ConnectionId, Connection> connections_;
  std::set<ConnectionId> unjoined_;  // not yet joined; ids grow, so the oldest is first
  Time next_heartbeat_{};
};

}  // namespace sumbox
