#include "protocol/rank/session.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "base/port_settings.hpp"
#include "base/text.hpp"
#include "protocol/auth.hpp"

namespace sumbox {

Session::Session(message::Join join, std::string token, std::string box, Host& host, Time now)
    : join_(std::move(join)),
      token_(std::move(token)),
      box_(std::move(box)),
      host_(host),
      heard_(now) {}

void Session::receive(const Message& message, Time now) {
  if (has_ended()) return;
  heard_ = now;
  std::visit([this, now](const auto& which) { this->on(which, now); }, message);
}

void Session::on(const message::Challenge& challenge, Time now) {
  if (phase_ != Phase::greeting) return violation();
  if (kProtocolVersion < challenge.min_version || kProtocolVersion > challenge.max_version) {
    return fail({Status::refused,
                 fmt::format("the box at {} speaks protocol versions {} to {} and this libsumbox "
                             "speaks {}: upgrade {}",
                             box_, challenge.min_version, challenge.max_version, kProtocolVersion,
                             kProtocolVersion < challenge.min_version ? "libsumbox" : "the box")});
  }
  join_.version = kProtocolVersion;
  if (!token_.empty()) join_.proof = prove_token(token_, challenge.nonce, join_.tenant);
  messages_.emplace_back(join_);
  phase_ = Phase::joining;
  next_heartbeat_ = now + kHeartbeatInterval;
}

void Session::on(const message::Welcome& welcome, Time now) {
  if (phase_ != Phase::joining || welcome.lanes < 1 || welcome.lanes > kMaxLanes ||
      welcome.ports.empty() || welcome.ports.size() > kMaxPorts) {
    return violation();
  }
  uint32_t largest_mtu = 0;
  for (const message::PortOffer& port : welcome.ports) {
    if (port.mtu < kMinMtu || port.mtu > kMaxMtu) return violation();
    largest_mtu = std::max(largest_mtu, port.mtu);
  }
  identity_.group = welcome.group;
  identity_.rank = join_.rank;
  identity_.epoch = welcome.epoch;
  identity_.cookie = welcome.cookie;
  lanes_ = welcome.lanes;
  pool_ = &host_.open(chunk_bytes_for(largest_mtu));
  prober_.emplace(identity_, welcome, host_, *pool_, now);
  phase_ = Phase::probing;
}

void Session::on(const message::Start& start, Time /*now*/) {
  const Shape shape{join_.size, start.chunk_bytes, start.window, lanes_, start.run};
  if (phase_ != Phase::gathering || !shape.is_valid() || shape.chunk_bytes > probed_chunk_bytes_ ||
      start.hosts.size() != shape.ranks) {
    return violation();
  }
  hosts_ = start.hosts;
  Path& path = prober_->path();
  if (path.is_listening()) path.listen_for(shape.chunk_bytes);
  stream_.emplace(shape, join_.rank, start, path, *pool_);
  phase_ = Phase::running;
}

void Session::on(const message::Leave& leave, Time /*now*/) {
  if (!stream_ || leave.rank >= join_.size) return violation();
  first_to_leave_ = leave;
}

void Session::on(const message::Closed& /*closed*/, Time /*now*/) {
  if (phase_ != Phase::leaving) return violation();
  phase_ = Phase::closed;
}

void Session::on(const Failure& failure, Time /*now*/) {
  fail({failure.status, printable(failure.text)});
}

void Session::disconnected() {
  if (phase_ == Phase::greeting) {
    fail({Status::unreachable,
          fmt::format("{} hung up without a greeting: check that SUMBOX_ADDR is the box's "
                      "control.listen",
                      box_)});
  }
  fail({Status::box_lost,
        fmt::format(
            "lost the connection to the box at {}: check that it is still running, and see its log",
            box_)});
}

void Session::receive(const Datagram& datagram, Time now) {
  if (!prober_ || has_ended()) return;
  const Verdict verdict = accept(datagram, now);
  if (verdict != Verdict::accepted && verdict != Verdict::duplicate) ++rejected_packets_;
}

Verdict Session::accept(const Datagram& datagram, Time now) {
  Header header;
  if (const Verdict verdict = unseal(datagram.bytes, header); verdict != Verdict::accepted)
    return verdict;
  if (header.group != identity_.group) return Verdict::unknown_group;
  if (header.epoch != identity_.epoch) return Verdict::bad_epoch;
  if (header.rank != identity_.rank && header.rank != kEveryRank) return Verdict::bad_rank;
  if (header.lane >= lanes_) return Verdict::bad_lane;

  const auto payload = datagram.bytes.subspan(kHeaderBytes);
  if (!stream_) {
    prober_->receive(header, payload.size(), now);
    return Verdict::accepted;
  }
  // Whoever else hears the multicast knows the epoch, and must not be able to answer for the box.
  if (datagram.from != prober_->path().port().address) return Verdict::unknown_group;
  prober_->path().observe(header, payload.size(), datagram.arrived);
  return header.type == PacketType::probe_reply ? Verdict::accepted
                                                : stream_->receive(header, payload, now);
}

void Session::poll(Time now, Outbox& outbox) {
  if (has_ended()) return;
  if (now - heard_ >= kSilenceLimit) {
    const bool never_heard = phase_ == Phase::greeting;
    return fail({never_heard ? Status::unreachable : Status::box_lost,
                 fmt::format("{} has heard nothing from the box at {} for {} s: check {}",
                             name_rank(join_.rank, join_.host), box_, kSilenceLimit / 1s,
                             never_heard ? "that SUMBOX_ADDR is the box's control.listen"
                                         : "the box, and this host's link")});
  }
  if (now >= next_heartbeat_) send_heartbeat(now);
  if (phase_ == Phase::probing) poll_prober(now, outbox);
  if (stream_) poll_stream(now, outbox);
}

void Session::poll_prober(Time now, Outbox& outbox) {
  prober_->poll(now, outbox);
  if (const std::optional<Failure>& failure = prober_->failure()) {
    abort(failure->status, failure->text);
  } else if (const std::optional<message::Ready> ready = prober_->findings()) {
    probed_chunk_bytes_ = ready->chunk_bytes;
    messages_.emplace_back(*ready);
    phase_ = Phase::gathering;
  }
}

void Session::poll_stream(Time now, Outbox& outbox) {
  if (first_to_leave_ && stream_->completed() >= first_to_leave_->posted) {
    const auto [rank, posted] = *first_to_leave_;
    if (stream_->posted() > posted) {
      return abort(Status::rank_lost,
                   fmt::format("posted collective {}, but {} closed the group after {}", posted + 1,
                               name_rank(rank, hosts_[rank]), posted));
    }
    if (reported_ < posted) send_heartbeat(now);  // that rank's close is waiting for this
  }
  if (stream_->is_cut_off(now)) {
    return abort(
        Status::rank_lost,
        fmt::format("cannot exchange data with the box's port {} (nothing for {} s): check "
                    "the links and the MTU in between",
                    to_string(prober_->path().port().address), QueryTimer::kGiveUp / 1s));
  }
  stream_->poll(now, outbox);
}

Time Session::deadline() const {
  if (has_ended()) return kNever;
  Time deadline = std::min(heard_ + kSilenceLimit, next_heartbeat_);
  if (phase_ == Phase::probing) deadline = std::min(deadline, prober_->deadline());
  return stream_ ? std::min(deadline, stream_->deadline()) : deadline;
}

void Session::send_heartbeat(Time now) {
  reported_ = stream_ ? stream_->completed() : 0;
  messages_.emplace_back(message::Heartbeat{reported_});
  next_heartbeat_ = now + kHeartbeatInterval;
}

void Session::leave() {
  if (phase_ != Phase::running) return;
  reported_ = stream_->completed();
  messages_.emplace_back(message::Heartbeat{reported_});
  messages_.emplace_back(message::Leave{join_.rank, stream_->posted()});
  phase_ = Phase::leaving;
}

void Session::abort(Status status, const std::string& text) {
  if (has_ended()) return;
  // The box puts the name in front itself, so that no rank can speak for another.
  messages_.emplace_back(Failure{status, text.substr(0, kMaxReasonBytes)});
  fail({status, name_rank(join_.rank, join_.host) + " " + printable(text)});
}

std::string Session::describe_wait() const {
  const std::vector<uint32_t> late = stream_->late_ranks();
  if (!late.empty()) {
    return "waiting for " + name_ranks(late, [this](uint32_t rank) { return hosts_[rank]; });
  }
  return stream_->completed() < stream_->posted() ? "under way, with no rank known to be late"
                                                  : "waiting for other ranks to get their results";
}

void Session::fail(Failure failure) {
  if (has_ended()) return;
  failure_ = std::move(failure);
  phase_ = Phase::failed;
}

void Session::violation() {
  fail({Status::box_lost, fmt::format("the box at {} broke the protocol: check that it and "
                                      "libsumbox are of the same release",
                                      box_)});
}

}  // namespace sumbox
