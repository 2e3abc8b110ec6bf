#include "worker/core/session.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "base/text.hpp"

namespace sumbox {
namespace {

// Until the box has ended the group, a rejoin would be a second claim to the rank. And a connection
// that closed before its farewell had arrived would look like the death of the rank.
constexpr Duration kLongestParting = 2s;

}  // namespace

Session::Session(Offer offer, std::string box, Host& host, Time now)
    : offer_(std::move(offer)),
      box_(std::move(box)),
      host_(host),
      phase_ends_(now + offer_.patience),
      lifeline_(now),
      polled_(now) {}

void Session::receive(const Message& message, Time now) {
  if (has_ended()) return;
  lifeline_.heard_by_connection(now);
  dispatch(message, now);
}

void Session::disconnected(const std::string& error) {
  if (has_ended() || lifeline_.outlives_connection()) return;
  if (noted_failure_) return on(noted_failure_->first, {});
  if (phase_ != Phase::greeting) {
    return fail({Status::box_lost,
                 fmt::format("lost the connection to the box at {}: check that it is still "
                             "running, and see its log",
                             box_),
                 false});
  }
  fail({Status::unreachable,
        error.empty() ? fmt::format("{} hung up without a greeting: check that SUMBOX_ADDR is the "
                                    "box's control.listen",
                                    box_)
                      : fmt::format("cannot reach the box at {}: {}: check that sumboxd is "
                                    "running, and that SUMBOX_ADDR is its control.listen",
                                    box_, error),
        false});
}

void Session::receive(const Datagram& datagram, Time now) {
  if (!rails_ || has_ended()) return;
  const Verdict verdict = accept(datagram, now);
  if (verdict != Verdict::accepted && verdict != Verdict::duplicate) ++rejected_packets_;
}

Verdict Session::accept(const Datagram& datagram, Time now) {
  Header header;
  if (const Verdict verdict = read_header(datagram.bytes, header); verdict != Verdict::accepted)
    return verdict;
  if (header.group != identity_->group) return Verdict::unknown_group;
  if (header.epoch != identity_->epoch) return Verdict::bad_epoch;
  if (header.rank != identity_->rank && header.rank != kEveryRank) return Verdict::bad_rank;
  if (header.lane >= shape_.lanes) return Verdict::bad_lane;

  if (const Verdict verdict = rails_->check(header, datagram.from); verdict != Verdict::accepted)
    return verdict;

  const auto payload = datagram.bytes.subspan(kHeaderBytes);
  if (!rails_->sealer().open(header, payload)) return Verdict::bad_checksum;
  rails_->observe(header, payload.size(), datagram.arrived);
  if (prober_) {
    prober_->receive(header, payload.size(), now);
  } else if (header.type == PacketType::note) {
    if (header.rank == kEveryRank) return Verdict::bad_rank;
    on_note(payload, now);
  } else if (is_streaming() && header.type != PacketType::probe_reply) {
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
    dispatch(*message, now);
  }
}

// Notes get lost, so each round says again all that the box needs to know.
void Session::send_notes(Time now, Outbox& outbox) {
  rails_->send_note(heartbeat(), now, outbox);
  const std::span<Rail> rails = rails_->all();
  rails_->send_note(rails[note_rounds_++ % rails.size()].state(), now, outbox);
  if (phase_ == Phase::leaving)
    rails_->send_note(message::Leave{offer_.join.rank, stream_->journal().posted()}, now, outbox);
  lifeline_.sent_notes(now);
}

void Session::poll(Time now, Outbox& outbox) {
  excuse_own_pause(now);
  if (!has_ended()) poll_timers(now);
  if (phase_ == Phase::probing) poll_prober(now, outbox);
  if (is_streaming()) poll_stream(now, outbox);
  if (stream_ && farewell_ && lifeline_.is_connection_silent(now))
    rails_->send_farewell(*farewell_, outbox);
  farewell_.reset();
}

// Heartbeats bring a poll every second, so a longer gap is this process's own doing.
void Session::excuse_own_pause(Time now) {
  if (now - std::exchange(polled_, now) < 2 * kHeartbeatInterval) return;
  if (prober_) prober_->excuse_silence(now);
  if (stream_) stream_->excuse_silence(now);
}

void Session::poll_timers(Time now) {
  if (noted_failure_ && now >= noted_failure_->second) return on(noted_failure_->first, now);
  if (now >= phase_ends_) {
    return fail({Status::unreachable,
                 fmt::format("cannot reach the box at {}: nothing came for {:g} s: check that its "
                             "host is up, and that SUMBOX_ADDR is its control.listen",
                             box_, seconds(offer_.patience)),
                 false});
  }
  if (phase_ends_ != kNever) return;
  if (now - lifeline_.heard() >= kSilenceLimit) {
    return part({Status::box_lost,
                 fmt::format("has heard nothing from the box at {} for {} s: check the box, and "
                             "this host's link",
                             box_, kSilenceLimit / 1s)},
                now);
  }
  if (now >= next_heartbeat_) send_heartbeat(now);
}

void Session::poll_prober(Time now, Outbox& outbox) {
  // While the control connection is silent too, it is the box or the whole link that has gone.
  if (lifeline_.has_missed_heartbeat(now)) prober_->excuse_silence(now);
  prober_->poll(now, outbox);
  if (const std::optional<Failure>& failure = prober_->failure()) {
    part(*failure, now);
  } else if (std::optional<message::Ready> ready = prober_->findings()) {
    if (offer_.chunk_bytes > 0)
      ready->chunk_bytes = std::min(ready->chunk_bytes, offer_.chunk_bytes);
    shape_.chunk_bytes = ready->chunk_bytes;
    rails_->report_changes(messages_);
    messages_.emplace_back(*ready);
    phase_ = Phase::gathering;
  }
}

void Session::poll_stream(Time now, Outbox& outbox) {
  if (first_to_leave_ && reported_ < first_to_leave_->posted &&
      stream_->journal().completed() >= first_to_leave_->posted) {
    send_heartbeat(now);  // that rank's close is waiting for this
  }
  if (stream_->is_cut_off(now)) {
    was_cut_off_ = true;
    return part(
        {Status::rank_lost,
         fmt::format("cannot exchange data with the box's port {} (nothing for {} s): check "
                     "the links and the MTU in between",
                     to_string(rails_->rail_of(rails_->splitter().current()).offer().address),
                     QueryTimer::kGiveUp / 1s)},
        now);
  }
  if (now >= lifeline_.next_notes()) send_notes(now, outbox);
  stream_->poll(now, outbox);
  if (stream_->is_busy() && !has_said_busy_) send_heartbeat(now);  // for a wider window, at once
  rails_->report_changes(messages_);
}

Time Session::deadline() const {
  if (has_ended()) return kNever;
  Time deadline = phase_ends_ != kNever
                      ? phase_ends_
                      : std::min(lifeline_.heard() + kSilenceLimit, next_heartbeat_);
  if (phase_ == Phase::probing) deadline = std::min(deadline, prober_->deadline());
  if (noted_failure_) deadline = std::min(deadline, noted_failure_->second);
  if (is_streaming()) deadline = std::min({deadline, stream_->deadline(), lifeline_.next_notes()});
  return deadline;
}

message::Heartbeat Session::heartbeat() const {
  if (!stream_) return {};
  return {.completed = stream_->journal().completed(),
          .acknowledged = stream_->lowest_missing(),
          .busy = has_said_busy_};
}

void Session::send_heartbeat(Time now) {
  has_said_busy_ = stream_ && stream_->take_busy();
  const message::Heartbeat beat = heartbeat();
  reported_ = beat.completed;
  messages_.emplace_back(beat);
  next_heartbeat_ = now + kHeartbeatInterval;
}

void Session::announce(const message::Deal& deal) {
  deal_ = deal;
  messages_.emplace_back(deal);
}

void Session::stream(Journal& journal) {
  stream_.emplace(shape_, offer_.join.rank, *start_, *rails_, journal, deal_->part);
  phase_ = Phase::streaming;
}

void Session::leave() {
  if (phase_ != Phase::streaming) return;
  reported_ = stream_->journal().completed();
  messages_.emplace_back(heartbeat());
  messages_.emplace_back(message::Leave{offer_.join.rank, stream_->journal().posted()});
  phase_ = Phase::leaving;
}

void Session::part(const Failure& reason, Time now) {
  if (is_over()) return;
  const bool has_seat = phase_ != Phase::greeting;
  say_farewell({reason.status, reason.text, false});
  if (!has_seat) return;
  if (stream_) stream_->stop();
  phase_ = Phase::parting;
  phase_ends_ = now + kLongestParting;
}

void Session::abort(Status status, const std::string& text) {
  if (!is_over()) say_farewell({status, text});
}

void Session::say_farewell(Failure reason) {
  if (phase_ != Phase::greeting) {
    // The box puts the name in front itself, so that no rank can speak for another.
    farewell_ = Failure{reason.status, reason.text.substr(0, kMaxReasonBytes), reason.final};
    messages_.emplace_back(*farewell_);
  }
  reason.text = name_rank(offer_.join.rank, offer_.join.host) + " " + printable(reason.text);
  fail(std::move(reason));
}

// One that is parting keeps its reason.
void Session::fail(Failure failure) {
  if (has_ended()) return;
  if (phase_ != Phase::parting) failure_ = std::move(failure);
  phase_ = Phase::failed;
}

Session::Counts Session::counts() const {
  const Stream::Counts chunks = stream_ ? stream_->counts() : Stream::Counts();
  return {chunks.sent, chunks.resent, rejected_packets_};
}

}  // namespace sumbox
