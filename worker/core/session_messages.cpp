// What a session makes of each message from the box.
#include <fmt/core.h>

#include <algorithm>
#include <bit>

#include "base/port_settings.hpp"
#include "base/text.hpp"
#include "protocol/auth.hpp"
#include "protocol/version.hpp"
#include "worker/core/session.hpp"

namespace sumbox {

void Session::dispatch(const Message& message, Time now) {
  // What crossed its farewell is void, but for how the group ends.
  const bool is_about_the_end = std::holds_alternative<Failure>(message) ||
                                std::holds_alternative<message::Leave>(message) ||
                                std::holds_alternative<message::Closed>(message);
  if (phase_ == Phase::parting && !is_about_the_end) return;
  std::visit([this, now](const auto& which) { this->on(which, now); }, message);
}

void Session::on(const message::Challenge& challenge, Time now) {
  if (phase_ != Phase::greeting) return violation();
  const Versions box{challenge.min_version, challenge.max_version};
  const std::optional<uint32_t> version = agree(box, kVersions);
  if (!version)
    return fail({Status::refused, "the box at " + box_ + " " + advise_upgrade(box, kVersions)});
  message::Join& join = offer_.join;
  join.version = *version;
  challenge_ = challenge.nonce;
  if (!offer_.token.empty()) join.proof = prove_join(offer_.token, challenge_, join);
  messages_.emplace_back(join);
  phase_ = Phase::joining;
  phase_ends_ = kNever;
  next_heartbeat_ = now + kHeartbeatInterval;
}

void Session::on(const message::Welcome& welcome, Time now) {
  if (phase_ != Phase::joining || welcome.lanes < 1 || welcome.lanes > kMaxLanes ||
      welcome.ports.empty() || welcome.ports.size() > kMaxPorts) {
    return violation();
  }
  for (const message::PortOffer& port : welcome.ports) {
    if (port.mtu < kMinMtu || port.mtu > kMaxMtu) return violation();
  }
  const std::optional<SessionKey> key = key_in(welcome);
  if (!key) {
    return say_farewell(
        {Status::refused,
         fmt::format("has a token that the box at {} does not show that it knows: give the box's "
                     "tenant that token, or unset SUMBOX_TOKEN and SUMBOX_TOKEN_FILE",
                     box_),
         false});
  }
  key_ = *key;
  Header& identity = identity_.emplace();
  identity.group = welcome.group;
  identity.rank = offer_.join.rank;
  identity.epoch = welcome.epoch;
  identity.cookie = welcome.cookie;
  shape_.lanes = welcome.lanes;
  try {
    open_rails(welcome, now);
  } catch (const std::exception& error) {  // the group may be doing well on other boxes
    part({Status::system, fmt::format("failed: {}", error.what())}, now);
  }
}

// Anybody could claim to be a box that needs no token.
std::optional<SessionKey> Session::key_in(const message::Welcome& welcome) {
  const std::optional<SessionKey> key =
      unwrap_key(welcome.key, offer_.token, challenge_, offer_.join);
  box_knows_token_ = key.has_value();
  if (key || !offer_.trusts_any_box) return key;
  return unwrap_key(welcome.key, "", challenge_, offer_.join);
}

void Session::open_rails(const message::Welcome& welcome, Time now) {
  std::vector<HostNic> nics = host_.nics(welcome.ports);
  if (nics.empty()) {
    return part({Status::unreachable,
                 fmt::format("has no route to the box's data port {}: add one, or check "
                             "SUMBOX_IFNAME",
                             to_string(welcome.ports.front().address))},
                now);
  }
  rails_.emplace(*identity_, key_, welcome, std::move(nics), host_);
  prober_.emplace(offer_.join.rank, *rails_, host_, now);
  phase_ = Phase::probing;
}

void Session::on(const message::Start& start, Time /*now*/) {
  const Shape shape{offer_.join.size, start.chunk_bytes, start.window, shape_.lanes, start.run};
  if (phase_ != Phase::gathering || !shape.is_valid() || shape.chunk_bytes > shape_.chunk_bytes ||
      start.hosts.size() != shape.ranks || start.check != check_of(start, key_)) {
    return violation();
  }
  shape_ = shape;
  start_ = start;
  prober_.reset();
  rails_->start(shape.chunk_bytes);
  phase_ = Phase::started;
}

void Session::on(const message::Deal& deal, Time /*now*/) {
  if (phase_ != Phase::started || deal_ || !deal.is_valid(shape_.chunk_bytes)) return violation();
  deal_ = deal;
}

void Session::on(const message::Replay& replay, Time /*now*/) {
  if (!deal_ || replay_from_) return violation();
  replay_from_ = replay.from;
}

void Session::on(const message::Window& news, Time /*now*/) {
  // Before its stream begins it can miss nothing that the first result will not tell it.
  if (is_streaming()) stream_->on_window(news);
}

void Session::on(const message::Leave& leave, Time /*now*/) {
  if (!replay_from_ || leave.rank >= shape_.ranks) return violation();
  if (first_to_leave_ && (first_to_leave_->settled || leave.posted > first_to_leave_->posted))
    return;
  first_to_leave_ = leave;
}

void Session::on(const message::Move& move, Time /*now*/) {
  if (!start_ || move.rail >= rails_->all().size()) return violation();
  rails_->all()[move.rail].move_to(move.port);
}

void Session::on(const message::Closed& /*closed*/, Time /*now*/) {
  if (!stream_ || phase_ < Phase::leaving ||
      stream_->journal().completed() < stream_->journal().posted())
    return violation();
  first_to_leave_ = {offer_.join.rank, stream_->journal().posted(), true};
  phase_ = Phase::closed;
  farewell_ = message::Closed{};
}

void Session::on(const Failure& failure, Time /*now*/) {
  // The box repeats a farewell to all, but another rank's may have come first, and say more.
  const bool says_more =
      failure.final || failure.cause == Failure::Cause::box_starved ||
      (failure.status == Status::rank_lost && failure_.status == Status::box_lost);
  if (phase_ != Phase::parting || says_more)
    failure_ = {failure.status, printable(failure.text), failure.final, failure.cause};
  phase_ = Phase::failed;
}

void Session::violation() {
  fail({is_welcomed() ? Status::box_lost : Status::unreachable,
        fmt::format("the box at {} broke the protocol: check that it and libsumbox are of the same "
                    "release",
                    box_),
        !is_welcomed()});
}

}  // namespace sumbox
