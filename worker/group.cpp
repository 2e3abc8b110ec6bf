#include "worker/group.hpp"

#include <fmt/core.h>

#include "worker/error.hpp"
#include "worker/request.hpp"

namespace sumbox {
namespace {

// The box ends a join that takes too long, and knows who is missing. This is in case it does not.
constexpr Duration kJoinGrace = 45s;
constexpr Duration kFullSocketRetry = 100us;

}  // namespace

Group::Group(const Settings& settings)
    : join_(settings.join),
      wire_(settings.wire),
      debug_(settings.debug),
      transport_(find_nics(settings), poller_),
      link_(settings),
      session_(settings.join, settings.token, settings.box(), transport_, clock_now()) {
  poller_.watch(link_.descriptor(), Poller::kControl);
  poller_.wake_by(session_.deadline());
  progress_.add(poller_.descriptor(), [this] {
    const Lock lock(mutex_);
    if (!has_driver_) turn(poller_.wait(Time{}));
  });
}

Group::~Group() { progress_.remove(poller_.descriptor()); }

void Group::join() {
  Lock lock(mutex_);
  const Time until = clock_now() + static_cast<int64_t>(join_.timeout_ms) * 1ms + kJoinGrace;
  if (!drive(lock, until, [this] { return session_.has_started(); })) {
    throw WorkerError(Status::timeout, "the box did not start the group in time: see its log");
  }
  if (!debug_) return;
  const Shape& shape = session_.stream().shape();
  fmt::print(
      stderr,
      "sumbox: rank {} of {} joined: chunks of {} bytes, a window of {}, {} lanes, multicast {}\n",
      join_.rank, join_.size, shape.chunk_bytes, shape.window, shape.lanes,
      session_.gets_multicast() ? "heard" : "not heard");
  for (const Rail& rail : session_.rails()) {
    fmt::print(stderr, "sumbox: rank {} has a rail from {} to {}, on {} UDP ports{}\n", join_.rank,
               rail.nic().name, to_string(rail.offer().address), rail.paths().size(),
               rail.is_up() ? "" : ", which is down");
  }
}

Ticket Group::post(const sumbox_collective& collective) { return post(collective, wire_); }

Ticket Group::post(const sumbox_collective& collective, Type wire) {
  const Request request = make_request(collective, join_.rank, join_.size, wire);
  const Lock lock(mutex_);
  throw_if_failed();
  const Stream& stream = session_.stream();
  check_room(stream.posted() - stream.completed());
  const Ticket ticket = session_.post(request);
  turn(0);
  return ticket - hidden_;
}

void Group::wait(Ticket ticket, Time until) {
  Lock lock(mutex_);
  const Stream& stream = session_.stream();
  check_ticket(ticket, stream.posted() - hidden_);
  if (!drive(lock, until, [&] { return stream.completed() - hidden_ >= ticket; })) {
    throw WorkerError(Status::timeout,
                      fmt::format("timed out: collective {} is {}",
                                  stream.completed() - hidden_ + 1, session_.describe_wait()));
  }
}

void Group::abort(const std::string& reason) {
  fail({Status::aborted, "aborted the group" + (reason.empty() ? "" : ": " + reason)});
}

void Group::close(Time until) {
  Lock lock(mutex_);
  session_.leave();
  turn(0);
  if (debug_) {
    const Stream::Counts& counts = session_.stream().counts();
    fmt::print(stderr,
               "sumbox: rank {} is leaving: {} chunks sent, {} sent again, {} packets rejected\n",
               join_.rank, counts.sent, counts.resent, session_.rejected_packets());
  }
  if (!drive(lock, until, [this] { return session_.phase() == Session::Phase::closed; })) {
    const std::string text = "gave up closing while " + session_.describe_wait();
    // Without a word, the ranks that it waited for would be told that this one had died.
    if (session_.stream().completed() < session_.stream().posted())
      session_.abort(Status::timeout, text);
    turn(0);
    throw WorkerError(Status::timeout, "timed out: " + text);
  }
}

int Group::completion_descriptor() {
  const Lock lock(mutex_);
  return completions_.descriptor();
}

sumbox_info Group::info() {
  const Lock lock(mutex_);
  const Stream& stream = session_.stream();
  return {.rank = join_.rank,
          .size = join_.size,
          .chunk_bytes = stream.shape().chunk_bytes,
          .window = stream.shape().window,
          .multicast = session_.gets_multicast() ? 1U : 0U,
          .in_flight_limit = stream.limit(),
          .completed = stream.completed() - hidden_,
          .chunks_sent = stream.counts().sent,
          .chunks_resent = stream.counts().resent,
          .packets_rejected = session_.rejected_packets(),
          .wire_type = static_cast<uint32_t>(wire_)};
}

Group::Progress Group::progress() {
  const Lock lock(mutex_);
  const bool has_failed = session_.phase() == Session::Phase::failed;
  return {announced_ - hidden_, has_failed ? std::optional(session_.failure()) : std::nullopt};
}

void Group::fail(const Failure& failure) {
  const Lock lock(mutex_);
  session_.abort(failure.status, failure.text);
  turn(0);
}

void Group::restart_tickets() {
  const Lock lock(mutex_);
  hidden_ = announced_;
  if (!announced_end_) completions_.reset();
}

std::string Group::describe_wait() {
  const Lock lock(mutex_);
  return session_.describe_wait();
}

bool Group::drive(Lock& lock, Time until, const std::function<bool()>& is_done) {
  const auto is_over = [&] { return is_done() || session_.has_ended() || clock_now() >= until; };
  while (has_driver_ && !is_over()) progressed_.wait_until(lock, std::min(until, clock_now() + 1h));

  if (!is_over()) {
    has_driver_ = true;
    progress_.mute(poller_.descriptor(), true);
    do {
      lock.unlock();
      const uint32_t ready = poller_.wait(until);
      lock.lock();
      turn(ready);
    } while (!is_over());
    has_driver_ = false;
    progress_.mute(poller_.descriptor(), false);
    progressed_.notify_all();
  }
  if (is_done()) return true;
  throw_if_failed();
  return false;
}

void Group::turn(uint32_t ready) {
  if ((ready & Poller::kTimer) != 0) poller_.clear_timer();
  if (announced_end_) return;
  try {
    exchange(ready, clock_now());
  } catch (const std::exception& error) {
    session_.abort(Status::system, fmt::format("failed: {}", error.what()));
  }
  link_.send(session_.take_messages());
  announce_progress();
}

void Group::exchange(uint32_t ready, Time now) {
  transport_.receive(ready, session_, now);
  if ((ready & Poller::kControl) != 0) {
    std::vector<Message> messages;
    const bool is_open = link_.receive(messages);
    for (const Message& message : messages) session_.receive(message, now);
    if (!is_open) {
      poller_.ignore(link_.descriptor());
      session_.disconnected();
    }
  }
  const bool sent_all = transport_.send(session_, now);
  poller_.wake_by(sent_all ? session_.deadline() : now + kFullSocketRetry);
}

void Group::announce_progress() {
  const Ticket completed = session_.has_started() ? session_.stream().completed() : 0;
  if (completed == announced_ && !session_.has_ended()) return;
  announced_ = completed;
  if (session_.has_ended()) {
    announced_end_ = true;
    transport_.stop();
    poller_.ignore(link_.descriptor());
    poller_.wake_by(Time{});  // a driver may be asleep, if it was another thread that ended it
  }
  progressed_.notify_all();
  completions_.raise();
}

void Group::throw_if_failed() const {
  if (session_.phase() == Session::Phase::failed) throw WorkerError(session_.failure());
}

}  // namespace sumbox
