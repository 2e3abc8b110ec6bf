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
      lifeline_(now) {}

void Session::receive(const Message& message, Time now) {
  if (has_ended()) return;
  lifeline_.heard_by_connection(now);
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
  for (const message::PortOffer& port : welcome.ports) {
    if (port.mtu < kMinMtu || port.mtu > kMaxMtu) return violation();
  }
  identity_.group = welcome.group;
  identity_.rank = join_.rank;
  identity_.epoch = welcome.epoch;
  identity_.cookie = welcome.cookie;
  lanes_ = welcome.lanes;
  std::vector<HostNic> nics = host_.nics(welcome.ports);
  if (nics.empty()) {
    return abort(
        Status::unreachable,
        fmt::format("has no route to the box's data port {}: add one, or check SUMBOX_IFNAME",
                    to_string(welcome.ports.front().address)));
  }
  rails_.emplace(identity_, welcome, std::move(nics), host_);
  prober_.emplace(join_.rank, *rails_, host_, now);
  phase_ = Phase::probing;
}

void Session::on(const message::Start& start, Time /*now*/) {
  const Shape shape{join_.size, start.chunk_bytes, start.window, lanes_, start.run};
  if (phase_ != Phase::gathering || !shape.is_valid() || shape.chunk_bytes > probed_chunk_bytes_ ||
      start.hosts.size() != shape.ranks) {
    return violation();
  }
  hosts_ = start.hosts;
  prober_.reset();
  rails_->start(shape.chunk_bytes);
  stream_.emplace(shape, join_.rank, start, *rails_);
  phase_ = Phase::running;
}

void Session::on(const message::Leave& leave, Time /*now*/) {
  if (!stream_ || leave.rank >= join_.size) return violation();
  if (!first_to_leave_ || leave.posted < first_to_leave_->posted) first_to_leave_ = leave;
}

void Session::on(const message::Move& move, Time /*now*/) {
  if (!stream_ || move.rail >= rails_->all().size()) return violation();
  rails_->all()[move.rail].move_to(move.port);
}

void Session::on(const message::Closed& /*closed*/, Time /*now*/) {
  if (phase_ != Phase::leaving) return violation();
  phase_ = Phase::closed;
  farewell_ = message::Closed{};
}

void Session::on(const Failure& failure, Time /*now*/) {
  fail({failure.status, printable(failure.text)});
}

void Session::disconnected() {
  if (lifeline_.outlives_connection()) return;
  if (noted_failure_) on(noted_failure_->first, {});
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
  if (!rails_ || has_ended()) return;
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

  if (const Verdict verdict = rails_->check(header, datagram.from); verdict != Verdict::accepted)
    return verdict;

  const auto payload = datagram.bytes.subspan(kHeaderBytes);
  rails_->observe(header, payload.size(), datagram.arrived);
  if (!stream_) {
    prober_->receive(header, payload.size(), now);
  } else if (header.type == PacketType::note) {
    if (header.rank == kEveryRank) return Verdict::bad_rank;
    on_note(payload, now);
  } else if (header.type != PacketType::probe_reply) {
    return stream_->receive(header, payload, datagram.arrived, now);
  }
  return Verdict::accepted;
}

void Session::on_note(std::span<const std::byte> line, Time now) {
  constexpr Duration kWaitForWholeText = 200ms;
  const auto message = decode({reinterpret_cast<const char*>(line.data()), line.size()});
  if (!message) return;
  lifeline_.heard_by_note(now);
  if (const auto* failure = std::get_if<Failure>(&*message)) {
    if (!noted_failure_) noted_failure_ = {*failure, now + kWaitForWholeText};
  } else {
    std::visit([this, now](const auto& which) { this->on(which, now); }, *message);
  }
}

// Notes get lost, so each round says again all that the box needs to know.
void Session::send_notes(Time now, Outbox& outbox) {
  rails_->send_note(message::Heartbeat{stream_->completed()}, now, outbox);
  const std::span<Rail> rails = rails_->all();
  rails_->send_note(rails[note_rounds_++ % rails.size()].state(), now, outbox);
  if (phase_ == Phase::leaving)
    rails_->send_note(message::Leave{join_.rank, stream_->posted()}, now, outbox);
  lifeline_.sent_notes(now);
}

void Session::poll(Time now, Outbox& outbox) {
  if (!has_ended()) poll_timers(now);
  if (phase_ == Phase::probing) poll_prober(now, outbox);
  if (stream_ && !has_ended()) poll_stream(now, outbox);
  if (stream_ && farewell_ && lifeline_.is_connection_silent(now))
    rails_->send_farewell(*farewell_, outbox);
  farewell_.reset();
}

void Session::poll_timers(Time now) {
  if (noted_failure_ && now >= noted_failure_->second) return on(noted_failure_->first, now);
  if (now - lifeline_.heard() >= kSilenceLimit) {
    const bool never_heard = phase_ == Phase::greeting;
    return fail({never_heard ? Status::unreachable : Status::box_lost,
                 fmt::format("{} has heard nothing from the box at {} for {} s: check {}",
                             name_rank(join_.rank, join_.host), box_, kSilenceLimit / 1s,
                             never_heard ? "that SUMBOX_ADDR is the box's control.listen"
                                         : "the box, and this host's link")});
  }
  if (now >= next_heartbeat_) send_heartbeat(now);
}

void Session::poll_prober(Time now, Outbox& outbox) {
  prober_->poll(now, outbox);
  if (const std::optional<Failure>& failure = prober_->failure()) {
    abort(failure->status, failure->text);
  } else if (const std::optional<message::Ready> ready = prober_->findings()) {
    probed_chunk_bytes_ = ready->chunk_bytes;
    rails_->report_changes(messages_);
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
                    to_string(rails_->rail_of(rails_->splitter().current()).offer().address),
                    QueryTimer::kGiveUp / 1s));
  }
  if (now >= lifeline_.next_notes()) send_notes(now, outbox);
  stream_->poll(now, outbox);
  rails_->report_changes(messages_);
}

Time Session::deadline() const {
  if (has_ended()) return kNever;
  Time deadline = std::min(lifeline_.heard() + kSilenceLimit, next_heartbeat_);
  if (phase_ == Phase::probing) deadline = std::min(deadline, prober_->deadline());
  if (noted_failure_) deadline = std::min(deadline, noted_failure_->second);
  return stream_ ? std::min({deadline, stream_->deadline(), lifeline_.next_notes()}) : deadline;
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
  farewell_ = Failure{status, text.substr(0, kMaxReasonBytes)};
  messages_.emplace_back(*farewell_);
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
