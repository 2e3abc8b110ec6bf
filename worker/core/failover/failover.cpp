#include "worker/core/failover/failover.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "base/text.hpp"

namespace sumbox {
namespace {

constexpr Duration kFirstGreetingTimeout = 7500ms;  // long enough for TCP's fourth try
constexpr Duration kLaterGreetingTimeout = 1500ms;  // TCP backs off, and a new connection does not
constexpr Duration kRetryWhileStalled = 250ms;
constexpr Duration kRetryWhileStreaming = 1s;

std::vector<BoxSlot> slots_for(const GroupTerms& terms, LinkIo io) {
  std::vector<BoxSlot> slots;
  for (const std::string& box : terms.boxes) {
    slots.emplace_back(box, terms.token, io);
    ++io.link.box;
  }
  return slots;
}

// The other failures say only that this box is of no use for now.
bool ends_the_group(const Failure& failure) {
  return failure.final && failure.status >= Status::mismatch;
}

}  // namespace

Failover::Failover(GroupTerms terms, MakePool make_pool, std::vector<io::Request>& requests,
                   uint8_t group, Time now)
    : terms_(std::move(terms)),
      make_pool_(std::move(make_pool)),
      io_{&requests, {group}},
      slots_(slots_for(terms_, io_)),
      outages_(terms_, slots_, io_, now) {
  terms_.join.rank_timeout_ms = terms_.rank_timeout / 1ms;
  if (terms_.join.rank == 0) selector_.emplace();
}

void Failover::on_event(size_t box, io::Event event, Time now) {
  wake();
  if (const auto* none = std::get_if<io::NoConnection>(&event); none != nullptr && !log_)
    return abort(Status::system, "failed: " + none->error, now);
  slots_[box].on_event(std::move(event), now);
}

void Failover::advance(Time now) {
  if (has_outrun_leaver()) {
    // In a local-first group these counts include the votes and the steps of joining.
    const auto [rank, posted, settled] = *closing_.first_to_leave();
    abort(Status::rank_lost,
          fmt::format("posted collective {}, but {} closed the group after {}", posted + 1,
                      name_of(rank), posted),
          now);
  }
  if (now < due_) return;
  for (const BoxSlot& slot : slots_) {
    if (Session* session = slot.session()) session->on_timer(now);
  }
  step(now);

  due_ = kNever;
  for (BoxSlot& slot : slots_) {
    if (has_ended()) {
      slot.close(now);
    } else if (const Session* session = slot.session()) {
      due_ = std::min(due_, session->has_ended() ? now : session->timer_deadline());
    } else if (state_ != State::finishing) {
      due_ = std::min(due_, next_attempt(slot));
    }
  }
  if (state_ < State::finishing)
    due_ = std::min({due_, outages_.deadline(), selector_ ? selector_->deadline() : kNever});
}

Time Failover::deadline() const {
  Time deadline = has_outrun_leaver() ? Time{} : due_;
  for (const BoxSlot& slot : slots_) {
    if (const Session* session = slot.session())
      deadline = std::min(deadline, session->transmit_deadline());
  }
  return deadline;
}

// One step can pass through several states.
void Failover::step(Time now) {
  for (BoxSlot& slot : slots_) follow(slot, now);
  if (state_ == State::finishing) finish(now);
  if (state_ >= State::finishing) return;

  if (selector_ && state_ == State::connecting) selector_->assign(slots_, now);
  if (selector_ && state_ == State::streaming && terms_.reconnect_timeout > 0s) {
    if (const std::optional<std::string> reason = selector_->reconsider(slots_, now)) {
      for (const BoxSlot* slot : in_use_)
        slot->session()->disconnect({Status::box_lost, *reason}, now);
      regroup({Status::box_lost, name_of(0) + " " + *reason}, now);
    }
  }
  start_syncing(now);
  if (state_ == State::syncing) start_streaming(now);
  if (state_ < State::streaming) {
    const std::optional<OutagePolicy::GiveUp> how = outages_.check(now);
    if (how && !close_without_box(now)) give_up(*how, now);
  }
  if (!has_ended()) connect(now);
}

// Acts on what has become of the slot's session.
void Failover::follow(BoxSlot& slot, Time now) {
  Session* const session = slot.session();
  if (session == nullptr || has_ended()) return;
  if (slot.is(Session::Phase::started) && log_ && session->members_id() != members_id_) {
    slot.reject(Status::refused,
                fmt::format("processes of another job with this name have joined the box at {}: "
                            "give each job that is started by hand its own SUMBOX_JOB",
                            slot.name()),
                now);
  }
  if (slot.is(Session::Phase::started)) {
    if (const auto objection = kernels_.objection_to(slot))
      slot.reject(Status::refused, *objection, now);
  }
  if (const auto& leave = session->closing().first_to_leave();
      leave && session->members_id() == members_id_) {
    const bool is_false = leave->settled && log_ && log_->completed() < leave->posted;
    if (!is_false) closing_.learn(*leave);
    if (closing_.is_settled()) state_ = State::finishing;
  }
  if (state_ == State::streaming && session->is_draining() && session->assignment() == nullptr)
    session->disconnect({Status::box_lost, "has no need of a box that is draining"}, now);
  if (session->is_over() && state_ != State::finishing) on_session_lost(*session, now);
  if (session->has_ended()) on_session_ended(slot, now);
}

// This may be called many times for one session, which can still hear of a better reason.
void Failover::on_session_lost(const Session& session, Time now) {
  const Failure& failure = session.failure();
  const message::Assignment* const assignment = session.assignment();
  // The other ranks may not be at that box yet, so they are told through those that they use.
  if (failure.cause == Failure::Cause::job_killed)
    return give_up({failure.status, "stops: " + failure.text, failure}, now);
  // A session that only waits beside the stream may have met another job's ranks, and has no say.
  const bool is_aborted = failure.status == Status::aborted && session.has_started() &&
                          session.members_id() == members_id_;
  const bool has_say = assignment != nullptr || !log_ || is_aborted ||
                       (state_ != State::streaming && failure.status != Status::mismatch);
  if (has_say && ends_the_group(failure))
    return give_up({.error = outages_.in_own_words(failure)}, now);

  if (std::ranges::count(in_use_, &session, &BoxSlot::session) > 0) regroup(failure, now);
  for (const BoxSlot& other : slots_) {
    if (assignment != nullptr && other.assignment() != nullptr &&
        other.assignment()->round == assignment->round)
      other.session()->disconnect({Status::box_lost, "regroups: " + failure.text}, now);
  }
  outages_.on_session_lost(session, now);
}

void Failover::on_session_ended(BoxSlot& slot, Time now) {
  const Session& session = *slot.session();
  may_have_missed_close_ |=
      state_ != State::streaming && session.assignment() != nullptr && !session.was_ended_by_box();
  slot.close(now);
  if (!slot.fault() || state_ >= State::finishing) return;
  if (slot.fault()->status == Status::refused && try_new_token(slot)) return;
  if (const auto how = outages_.on_attempt_failed(slot, now)) give_up(*how, now);
}

bool Failover::try_new_token(BoxSlot& slot) const {
  try {
    return terms_.read_token && slot.change_token(terms_.read_token());
  } catch (const std::exception& error) {  // perhaps it is being replaced just now
    io_.warn(error.what());
    return false;
  }
}

void Failover::connect(Time now) {
  for (BoxSlot& slot : slots_) {
    if (slot.session() != nullptr || now < next_attempt(slot)) continue;
    message::Join join = terms_.join;
    join.timeout_ms =
        std::chrono::ceil<std::chrono::milliseconds>(outages_.join_timeout(now)).count();
    join.stalled = outages_.is_stalled();
    join.rejoins = has_started();
    join.attempt = attempts_++;
    slot.connect(join, selector_ ? selector_->chunk_bytes() : 0,
                 log_ || outages_.outage().is_on() ? kLaterGreetingTimeout : kFirstGreetingTimeout,
                 now);
  }
}

Time Failover::next_attempt(const BoxSlot& slot) const {
  const Time due =
      slot.next_attempt(state_ == State::streaming ? kRetryWhileStreaming : kRetryWhileStalled);
  const auto is_better = [&](const BoxSlot& other) {
    return !other.is_down() && other.avoided_until() < slot.avoided_until();
  };
  return std::ranges::any_of(slots_, is_better) ? std::max(due, slot.avoided_until()) : due;
}

// An assignment counts once all of its shards have come, each over its own box.
void Failover::start_syncing(Time now) {
  const auto newest = std::ranges::max_element(slots_, {}, [](const BoxSlot& slot) {
    return slot.assignment() != nullptr ? slot.assignment()->round : 0;
  });
  const message::Assignment* const assignment = newest->assignment();
  if (assignment == nullptr || std::ranges::count(in_use_, &*newest) > 0) return;

  std::vector<BoxSlot*> shards(assignment->weights.size());
  for (BoxSlot& slot : slots_) {
    const message::Assignment* const own = slot.assignment();
    if (own != nullptr && own->round == assignment->round && own->weights == assignment->weights &&
        slot.session()->members_id() == newest->session()->members_id())
      shards[own->shard] = &slot;
  }
  if (std::ranges::count(shards, nullptr) > 0) return;

  // From here on nothing is delivered, so the position that it reports stays true.
  for (const BoxSlot* old : in_use_)
    old->session()->disconnect({Status::box_lost, "has had a newer assignment"}, now);
  if (!in_use_.empty()) regroup({Status::box_lost, "rank 0 has chosen other boxes"}, now);
  in_use_ = std::move(shards);
  for (const BoxSlot* slot : in_use_) slot->session()->report(position());
  state_ = State::syncing;
}

void Failover::start_streaming(Time now) {
  const auto from_of = [](const BoxSlot* slot) { return slot->session()->replay_from(); };
  if (!std::ranges::all_of(in_use_, [&](const BoxSlot* slot) { return from_of(slot).has_value(); }))
    return;
  Session& first = *in_use_.front()->session();
  const uint64_t from = *first.replay_from();
  Shape shape = log_ ? log_->shape() : first.shape();
  const bool is_consistent = std::ranges::all_of(in_use_, [&](const BoxSlot* slot) {
    return from_of(slot) == from && slot->session()->shape().chunk_bytes == shape.chunk_bytes;
  });
  // A box that has been frozen may pass on an assignment that is long over.
  if (!is_consistent || !(log_ ? log_->can_replay(from) : from == 0)) {
    first.disconnect({Status::box_lost, "has been given an assignment that it cannot follow"}, now);
    return on_session_lost(first, now);
  }

  if (!log_) {
    shape.window = first.assignment()->window;
    log_.emplace(shape, terms_.join.rank,
                 make_pool_(ReplayLog::copies_for(shape.window), shape.chunk_bytes),
                 terms_.parallel);
    members_id_ = first.members_id();
    hosts_ = first.handshake().start().hosts;
  }
  kernels_.learn(in_use_, shape.chunk_bytes);
  log_->replay(from, first.assignment()->weights);
  for (const BoxSlot* slot : in_use_) {
    slot->session()->start_stream(*log_);
    if (has_said_leave_) slot->session()->leave();
  }
  ++starts_;
  may_have_missed_close_ = false;
  outages_.on_streaming(now);
  state_ = State::streaming;
  if (const auto kernel = kernels_.refusal_in_doubt()) {
    abort(Status::aborted,
          fmt::format("was refused the kernel '{}' while the job's boxes changed, and other ranks "
                      "may be waiting in that call: run the job again",
                      *kernel),
          now);
  }
}

void Failover::regroup(const Failure& cause, Time now) {
  in_use_.clear();
  outages_.on_stream_lost(cause, position(), now);
  state_ = State::connecting;
}

KernelChoice Failover::choose_kernel(const std::string& name) {
  wake();  // to look at the boxes that wait beside the stream
  return kernels_.choose(name);
}

void Failover::note_posted(const Chunk& collective) {
  if (selector_ && slots_.size() > 1) selector_->mix().add(collective, terms_.join.size);
}

void Failover::leave(bool is_held) {
  if (!std::exchange(is_leaving_, true)) wake();
  if (is_held || std::exchange(has_said_leave_, true)) return;
  for (Session* session : sessions_in_use()) session->leave();
  wake();
}

// Its next collective could never complete, and all before it have.
bool Failover::has_outrun_leaver() const {
  const std::optional<message::Leave>& leave = closing_.first_to_leave();
  return leave && log_ && !has_ended() && log_->reported() >= leave->posted &&
         log_->posted() > leave->posted;
}

// Every rank has every result that there will be, so the loss of a box no longer matters.
void Failover::finish(Time now) {
  for (const BoxSlot& slot : slots_) {
    Session* const session = slot.session();
    if (session != nullptr && !session->is_streaming())
      session->disconnect({Status::box_lost, "has finished"}, now);
  }
  if (is_leaving_ && std::ranges::none_of(slots_, &BoxSlot::session)) state_ = State::closed;
}

// The box may have died between telling one rank and another that the close was settled. No further
// message could rule that out, and a rank that does lack a result gets an error of its own.
bool Failover::close_without_box(Time now) {
  const Outage& outage = outages_.outage();
  // A rank that another box reports as silent may then be one that has closed.
  const bool may_be_settled = outage.suspicion() ? may_have_missed_close_ : outage.is_lasting();
  if (!is_leaving_ || has_ended() || !may_be_settled) return false;
  io_.warn("closed with all of its results, but without word that the other ranks have theirs: " +
           outage.cause().text);
  disconnect_all("has finished", now);
  state_ = State::closed;
  wake();
  return true;
}

void Failover::abort(Status status, const std::string& text, Time now) {
  give_up({status, text}, now);
}

void Failover::give_up(const OutagePolicy::GiveUp& how, Time now) {
  if (has_ended()) return;
  failure_ = how.error.value_or(
      Failure{how.status, name_of(terms_.join.rank) + " " + printable(how.text)});
  // A box that has failed the group tells the others too, and no other must tell them otherwise.
  if (how.text.empty()) disconnect_all("has failed: " + failure_.text, now);
  for (const BoxSlot& slot : slots_) {
    if (Session* session = slot.session()) session->abort(how.status, how.text, now);
  }
  state_ = State::failed;
  wake();
}

void Failover::disconnect_all(const std::string& text, Time now) {
  for (const BoxSlot& slot : slots_) {
    if (Session* session = slot.session()) session->disconnect({Status::box_lost, text}, now);
  }
}

std::vector<Session*> Failover::sessions_in_use() const {
  std::vector<Session*> sessions;
  for (const BoxSlot& slot : slots_) {
    if (slot.session() != nullptr && slot.session()->is_streaming())
      sessions.push_back(slot.session());
  }
  return sessions;
}

std::optional<LinkIo> Failover::first_link(Time now) const {
  const Session* const session = in_use_.empty() ? nullptr : in_use_.front()->session();
  if (has_ended() || session == nullptr || !session->is_streaming() ||
      session->liveness().is_connection_silent(now))
    return std::nullopt;
  return LinkIo{io_.requests,
                {io_.link.group, static_cast<uint8_t>(in_use_.front() - slots_.data())}};
}

bool Failover::has_unsent() const {
  return std::ranges::any_of(slots_, [](const BoxSlot& slot) {
    const Session* const session = slot.session();
    return session != nullptr && session->is_streaming() && session->stream().has_unsent();
  });
}

Session::Counts Failover::counts() const {
  Session::Counts counts;
  for (const BoxSlot& slot : slots_) counts += slot.counts();
  return counts;
}

std::optional<std::string> Failover::describe_wait() const {
  if (outages_.outage().is_on()) return "waiting for a box: " + outages_.describe_faults();
  for (const Session* session : sessions_in_use()) {
    const std::vector<uint32_t> late = session->stream().late_ranks();
    if (!late.empty())
      return "waiting for " + name_ranks(late, std::bind_front(&Failover::name_of, this));
  }
  return std::nullopt;
}

std::string Failover::name_of(uint32_t rank) const {
  return name_rank(terms_.join.slice_of.job_rank(rank),
                   rank == terms_.join.rank ? terms_.join.host : hosts_[rank]);
}

}  // namespace sumbox
