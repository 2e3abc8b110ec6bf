#include "worker/runtime/group.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>

#include "worker/runtime/error.hpp"
#include "worker/runtime/log.hpp"
#include "worker/runtime/request.hpp"

namespace sumbox {
namespace {

Membership::Terms terms_of(const Settings& settings) {
  Membership::Terms terms{settings.join,         settings.token,     {}, settings.reconnect_timeout,
                          settings.rank_timeout, settings.read_token};
  if (getentropy(&terms.join.nonce, sizeof terms.join.nonce) != 0)
    throw_system_error("get a random number");
  for (const BoxName& box : settings.boxes) terms.boxes.push_back(box.text());
  return terms;
}

}  // namespace

Group::Group(const Settings& settings)
    : join_(settings.join),
      wire_(settings.wire),
      debug_(settings.debug),
      site_(settings, poller_),
      membership_(terms_of(settings), site_, clock_now()),
      dispatcher_(poller_, mutex_, [this](const Poller::Ready& ready) { turn(ready); }) {
  const Lock lock(mutex_);
  turn();
}

void Group::join() {
  Lock lock(mutex_);
  drive(lock, kNever, [this] { return membership_.has_started(); });
  if (debug_) describe_joining();
}

void Group::describe_joining() const {
  for (Session* session : membership_.usage().sessions) {
    const Shape& shape = session->shape();
    log_line(
        fmt::format("rank {} of {} joined: chunks of {} bytes, a window of {}, {} lanes, "
                    "multicast {}",
                    join_.rank, join_.size, shape.chunk_bytes, shape.window, shape.lanes,
                    session->gets_multicast() ? "heard" : "not heard"));
    for (const Rail& rail : session->rails()) {
      log_line(fmt::format("rank {} has a rail from {} to {}, on {} UDP ports{}", join_.rank,
                           rail.nic().name, to_string(rail.offer().address), rail.paths().size(),
                           rail.is_up() ? "" : ", which is down"));
    }
  }
}

Ticket Group::post(const sumbox_collective& collective) { return post(collective, wire_); }

Ticket Group::post(const sumbox_collective& collective, Type wire) {
  const Request request = make_request(collective, join_.rank, join_.size, wire);
  const Lock lock(mutex_);
  throw_if_failed();
  const Journal& journal = membership_.journal();
  check_room(journal.posted() - journal.completed());
  const Ticket ticket = membership_.post(request);
  dispatcher_.start_collective();
  return ticket - hidden_;
}

void Group::wait(Ticket ticket, Time until) {
  Lock lock(mutex_);
  const Journal& journal = membership_.journal();
  check_ticket(ticket, journal.posted() - hidden_);
  if (!drive(lock, until, [&] { return journal.completed() - hidden_ >= ticket; })) {
    throw WorkerError(Status::timeout,
                      fmt::format("timed out: collective {} is {}",
                                  journal.completed() - hidden_ + 1, membership_.describe_wait()));
  }
}

void Group::abort(const std::string& reason) { fail({Status::aborted, describe_abort(reason)}); }

void Group::close(Time until) {
  Lock lock(mutex_);
  membership_.leave();
  turn();
  if (debug_) {
    const Session::Counts counts = membership_.usage().counts;
    log_line(fmt::format("rank {} is leaving: {} chunks sent, {} sent again, {} packets rejected",
                         join_.rank, counts.sent, counts.resent, counts.rejected));
  }
  if (!drive(lock, until, [this] { return membership_.phase() == Membership::Phase::closed; })) {
    if (membership_.close_without_box()) return turn();
    const std::string text = "gave up closing while " + membership_.describe_wait();
    // Without a word, the ranks that it waited for would be told that this one had died.
    if (membership_.journal().completed() < membership_.journal().posted())
      membership_.abort(Status::timeout, text);
    turn();
    throw WorkerError(Status::timeout, "timed out: " + text);
  }
}

int Group::completion_descriptor() {
  const Lock lock(mutex_);
  const int descriptor = completions_.descriptor();
  turn();  // the group is now busy
  return descriptor;
}

sumbox_info Group::info() {
  const Lock lock(mutex_);
  const Journal& journal = membership_.journal();
  const auto [sessions, counts, regroups] = membership_.usage();
  uint32_t limit = 0;
  for (const Session* session : sessions) limit += session->limit();
  const bool gets_multicast =
      !sessions.empty() && std::ranges::all_of(sessions, &Session::gets_multicast);
  return {.rank = join_.rank,
          .size = join_.size,
          .chunk_bytes = journal.shape().chunk_bytes,
          .window = journal.shape().window,
          .multicast = gets_multicast ? 1U : 0U,
          .in_flight_limit = limit,
          .completed = journal.completed() - hidden_,
          .chunks_sent = counts.sent,
          .chunks_resent = counts.resent,
          .packets_rejected = counts.rejected,
          .wire_type = static_cast<uint32_t>(wire_),
          .boxes = static_cast<uint32_t>(sessions.size()),
          .regroups = regroups};
}

Group::Progress Group::progress() {
  const Lock lock(mutex_);
  const bool has_failed = membership_.phase() == Membership::Phase::failed;
  return {announced_ - hidden_, has_failed ? std::optional(membership_.failure()) : std::nullopt};
}

void Group::on_progress(std::function<void()> call) {
  const Lock lock(mutex_);
  on_progress_ = std::move(call);
  turn();  // the group is now busy
}

void Group::fail(const Failure& failure) {
  const Lock lock(mutex_);
  membership_.abort(failure.status, failure.text);
  turn();
}

void Group::restart_tickets() {
  const Lock lock(mutex_);
  hidden_ = announced_;
  if (!announced_end_) completions_.reset();
}

std::string Group::describe_wait() {
  const Lock lock(mutex_);
  return membership_.describe_wait();
}

void Group::inspect(const std::function<void(Session&)>& look) {
  const Lock lock(mutex_);
  for (Session* session : membership_.usage().sessions) look(*session);
}

bool Group::drive(Lock& lock, Time until, const std::function<bool()>& is_done) {
  dispatcher_.wait(lock, until, [&] { return is_done() || membership_.has_ended(); });
  if (is_done()) return true;
  throw_if_failed();
  return false;
}

void Group::turn(const Poller::Ready& ready) {
  if (ready.timer) poller_.timer().clear();
  if (announced_end_) return;
  const Time now = clock_now();
  try {
    site_.start_turn(ready);
    const uint64_t position = membership_.position();
    membership_.receive(now);
    if (membership_.position() != position) {
      dispatcher_.note_result(now);
      site_.note_result(now);
    }
    const Time due = membership_.send(now);
    site_.release_idle_memory(now);
    dispatcher_.plan_next_turn(due, is_busy());
  } catch (const std::exception& error) {
    membership_.abort(Status::system, fmt::format("failed: {}", explain(error)));
    membership_.send(now);
  }
  announce_progress();
}

// Whether somebody other than a waiting caller gains by each turn: another rank, or one who polls.
bool Group::is_busy() const {
  return completions_.is_watched() || on_progress_ || site_.has_unsent() ||
         (membership_.has_started() && membership_.journal().has_unsent());
}

void Group::announce_progress() {
  const Ticket completed = membership_.has_started() ? membership_.journal().completed() : 0;
  if (completed == announced_ && !membership_.has_ended()) return;
  announced_ = completed;
  if (membership_.has_ended()) {
    announced_end_ = true;
    // A caller may be asleep, if it was another thread that ended it.
    dispatcher_.plan_next_turn(Time{}, false);
  }
  dispatcher_.notify();
  completions_.raise();
  if (on_progress_) on_progress_();
}

void Group::throw_if_failed() const {
  if (membership_.phase() == Membership::Phase::failed) throw WorkerError(membership_.failure());
}

}  // namespace sumbox
