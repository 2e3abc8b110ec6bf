#include "control/groups/connection_table.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "protocol/limits.hpp"
#include "protocol/version.hpp"

namespace sumbox {
namespace {

std::optional<Failure> check_version(uint32_t version) {
  if (const Versions worker{version, version}; !agree(kVersions, worker))
    return Failure{Status::refused, "the box " + advise_upgrade(kVersions, worker)};
  return std::nullopt;
}

std::optional<Failure> check_names(std::initializer_list<std::string_view> names) {
  const auto fits = [](std::string_view name) { return name.size() <= kMaxNameBytes; };
  if (std::ranges::all_of(names, fits)) return std::nullopt;
  return Failure{
      Status::invalid,
      fmt::format("a tenant, job, launch, key or host may have {} bytes", kMaxNameBytes)};
}

}  // namespace

bool ConnectionTable::open(ConnectionId id, Ipv4 address) {
  if (is_full()) {
    // The oldest unjoined connection makes room, so that clients who connect and stall keep nobody
    // out.
    const ConnectionId loser = unjoined_.empty() ? id : *unjoined_.begin();
    close({loser}, Failure{Status::refused, describe_full()});
    if (loser == id) return false;
  }
  const std::string nonce = fmt::format("{:016x}{:016x}", context_.entropy(), context_.entropy());
  connections_[id] = {address, nonce, context_.now};
  unjoined_.insert(id);
  context_.send({id}, message::Challenge{kVersions.oldest, kVersions.newest, nonce});
  return true;
}

std::string ConnectionTable::describe_full() const {
  return fmt::format(
      "the box is at its control.max_connections of {}, which its limit on open files also caps",
      context_.config.max_connections);
}

ConnectionTable::Connection* ConnectionTable::find(ConnectionId id) {
  const auto found = connections_.find(id);
  return found == connections_.end() ? nullptr : &found->second;
}

std::variant<const Tenant*, Failure> ConnectionTable::check(ConnectionId id,
                                                            const message::Join& join) {
  if (auto failure = check_version(join.version)) return *failure;
  if (auto failure = check_names({join.tenant, join.job, join.launch, join.key, join.host}))
    return *failure;
  if (join.size > kMaxRanks || join.rank >= join.size) {
    return Failure{Status::invalid,
                   fmt::format("there is no rank {} of {}: a group has 1 to {} ranks", join.rank,
                               join.size, kMaxRanks)};
  }
  return identify(join.tenant, join.proof, [&](std::string_view token) {
    return prove_join(token, connections_.at(id).nonce, join);
  });
}

std::variant<const Tenant*, Failure> ConnectionTable::check(ConnectionId id,
                                                            const message::Why& why) {
  if (auto failure = check_version(why.version)) return *failure;
  if (auto failure = check_names({why.tenant, why.job})) return *failure;
  return identify(why.tenant, why.proof, [&](std::string_view token) {
    return prove_token(token, connections_.at(id).nonce, why.tenant);
  });
}

std::variant<const Tenant*, Failure> ConnectionTable::identify(const std::string& name,
                                                               const std::string& proof,
                                                               const Prover& prove) {
  const Tenant* tenant = listed(name);
  if (!context_.config.require_token) {
    if (tenant == nullptr) tenant = listed(kDefaultTenant);
    return tenant != nullptr ? admit(*tenant) : admit({.name = kDefaultTenant});
  }
  if (proof.empty()) {
    return Failure{Status::refused,
                   "the box needs a token: set SUMBOX_TENANT, and SUMBOX_TOKEN "
                   "or SUMBOX_TOKEN_FILE"};
  }
  if (is_same_proof(proof, prove(tenant != nullptr ? tenant->token : "")) && tenant != nullptr)
    return admit(*tenant);
  // One answer for both, so that a client with no token cannot list the tenants.
  return Failure{
      Status::refused,
      fmt::format("wrong token for tenant \"{}\", or no such tenant: check SUMBOX_TENANT, "
                  "and SUMBOX_TOKEN or SUMBOX_TOKEN_FILE",
                  name)};
}

// Where no token is needed, a rank that has proved one still gets its key under it.
std::string ConnectionTable::wrap(const SessionKey& key, ConnectionId id,
                                  const message::Join& join) const {
  const std::string& nonce = connections_.at(id).nonce;
  const Tenant* const tenant = listed(join.tenant);
  const bool has_proved =
      context_.config.require_token ||
      (tenant != nullptr && is_same_proof(join.proof, prove_join(tenant->token, nonce, join)));
  return wrap_key(key, has_proved ? tenant->token : "", nonce, join);
}

void ConnectionTable::reconfigure() {
  for (const Tenant& tenant : context_.config.tenants) {
    if (admitted_.contains(tenant.name)) admit(tenant);
  }
}

void ConnectionTable::bind(ConnectionId id, MemberId member) {
  connections_.at(id).member = member;
  unjoined_.erase(id);
}

void ConnectionTable::forget(ConnectionId id) {
  connections_.erase(id);
  unjoined_.erase(id);
}

void ConnectionTable::close(const std::vector<ConnectionId>& ids,
                            const std::optional<Failure>& failure) {
  if (failure) context_.send(ids, *failure);
  for (const ConnectionId id : ids) {
    context_.hang_up(id);
    forget(id);
  }
}

void ConnectionTable::close_all(const Failure& failure) {
  std::vector<ConnectionId> all;
  all.reserve(connections_.size());
  for (const auto& [id, connection] : connections_) all.push_back(id);
  close(all, failure);
}

void ConnectionTable::discount_pause(Duration pause) {
  for (auto& [id, connection] : connections_) connection.heard += pause;
}

std::vector<ConnectionId> ConnectionTable::tick() {
  while (!unjoined_.empty() && context_.now - find(*unjoined_.begin())->heard > kGreetingTimeout) {
    // Its join may have been held up on the way, so a rank may try again.
    const std::string text = fmt::format("no join came within {} s", kGreetingTimeout / 1s);
    close({*unjoined_.begin()}, Failure{Status::box_lost, text, false});
  }
  std::vector<ConnectionId> silent;
  if (context_.now < next_heartbeat_) return silent;
  next_heartbeat_ = context_.now + kHeartbeatInterval;
  std::vector<ConnectionId> alive;
  for (const auto& [id, connection] : connections_) {
    if (connection.member)
      (context_.now - connection.heard >= kSilenceLimit ? silent : alive).push_back(id);
  }
  if (!alive.empty()) context_.send(std::move(alive), message::Heartbeat{});
  return silent;
}

}  // namespace sumbox
