#include "control/gate.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "protocol/version.hpp"

namespace sumbox {

Gate::Gate(const Config& config, Entropy entropy, Actions& actions)
    : config_(config), entropy_(std::move(entropy)), actions_(actions) {}

bool Gate::open(ConnectionId id, Ipv4 address, Time now) {
  if (connections_.size() >= config_.max_connections) {
    // The oldest stranger makes room, so that clients who connect and stall keep nobody out.
    const ConnectionId loser = strangers_.empty() ? id : *strangers_.begin();
    dismiss({loser},
            Failure{Status::refused, fmt::format("the box is at its control.max_connections of {}",
                                                 config_.max_connections)});
    if (loser == id) return false;
  }
  const std::string nonce = fmt::format("{:016x}{:016x}", entropy_(), entropy_());
  connections_[id] = {address, nonce, now};
  strangers_.insert(id);
  actions_.emplace_back(
      action::Send{{id}, message::Challenge{kVersions.oldest, kVersions.newest, nonce}});
  return true;
}

Gate::Connection* Gate::find(ConnectionId id) {
  const auto found = connections_.find(id);
  return found == connections_.end() ? nullptr : &found->second;
}

const Tenant* Gate::listed(std::string_view name) const {
  const auto found = std::ranges::find(config_.tenants, name, &Tenant::name);
  return found == config_.tenants.end() ? nullptr : &*found;
}

std::variant<const Tenant*, Failure> Gate::check(ConnectionId id, const message::Join& join) {
  if (const Versions worker{join.version, join.version}; !agree(kVersions, worker))
    return Failure{Status::refused, "the box " + advise_upgrade(kVersions, worker)};
  if (std::max({join.tenant.size(), join.job.size(), join.launch.size(), join.key.size(),
                join.host.size()}) > kMaxNameBytes) {
    return Failure{
        Status::invalid,
        fmt::format("a tenant, job, launch, key or host may have {} bytes", kMaxNameBytes)};
  }
  if (join.size > kMaxRanks || join.rank >= join.size) {
    return Failure{Status::invalid,
                   fmt::format("there is no rank {} of {}: a group has 1 to {} ranks", join.rank,
                               join.size, kMaxRanks)};
  }

  const Tenant* tenant = listed(join.tenant);
  if (!config_.require_token) {
    if (tenant == nullptr) tenant = listed(kGuestTenant);
    return tenant != nullptr ? admit(*tenant) : admit({.name = kGuestTenant});
  }
  if (join.proof.empty()) {
    return Failure{Status::refused,
                   "the box needs a token: set SUMBOX_TENANT, and SUMBOX_TOKEN "
                   "or SUMBOX_TOKEN_FILE"};
  }
  const std::string expected =
      prove_token(tenant != nullptr ? tenant->token : "", connections_.at(id).nonce, join.tenant);
  if (is_same_proof(join.proof, expected) && tenant != nullptr) return admit(*tenant);
  // One answer for both, so that a stranger cannot list the tenants.
  return Failure{
      Status::refused,
      fmt::format("wrong token for tenant \"{}\", or no such tenant: check SUMBOX_TENANT, "
                  "and SUMBOX_TOKEN or SUMBOX_TOKEN_FILE",
                  join.tenant)};
}

void Gate::seat(ConnectionId id, Seat seat) {
  connections_.at(id).seat = seat;
  strangers_.erase(id);
}

void Gate::forget(ConnectionId id) {
  connections_.erase(id);
  strangers_.erase(id);
}

void Gate::dismiss(const std::vector<ConnectionId>& ids, const std::optional<Failure>& failure) {
  if (failure) actions_.emplace_back(action::Send{ids, *failure});
  for (const ConnectionId id : ids) {
    actions_.emplace_back(action::HangUp{id});
    forget(id);
  }
}

void Gate::dismiss_all(const Failure& failure) {
  std::vector<ConnectionId> all;
  all.reserve(connections_.size());
  for (const auto& [id, connection] : connections_) all.push_back(id);
  dismiss(all, failure);
}

std::vector<ConnectionId> Gate::tick(Time now) {
  while (!strangers_.empty() && now - find(*strangers_.begin())->heard > kGreetingTimeout) {
    // Its join may have been held up on the way, so a rank may try again.
    const std::string text = fmt::format("no join came within {} s", kGreetingTimeout / 1s);
    dismiss({*strangers_.begin()}, Failure{Status::box_lost, text, false});
  }
  std::vector<ConnectionId> silent;
  if (now < next_heartbeat_) return silent;
  next_heartbeat_ = now + kHeartbeatInterval;
  action::Send heartbeat{.message = message::Heartbeat{}};
  for (const auto& [id, connection] : connections_) {
    if (connection.seat)
      (now - connection.heard >= kSilenceLimit ? silent : heartbeat.to).push_back(id);
  }
  if (!heartbeat.to.empty()) actions_.emplace_back(std::move(heartbeat));
  return silent;
}

}  // namespace sumbox
