#include "worker/runtime/local/local_group.hpp"

#include <fmt/core.h>

#include "worker/runtime/error.hpp"
#include "worker/runtime/idle.hpp"
#include "worker/runtime/request.hpp"

namespace sumbox {
namespace {

// What breaks a carrier nearly always breaks the flat group too, which has the better message.
// Their heartbeats are not in step, so it may learn later.
constexpr Duration kCarrierGrace = 2 * kHeartbeatInterval;

// A carrier's ranks are blocks. Going backwards, no number is replaced twice.
std::string with_world_ranks(std::string text, const Blocks& blocks, uint32_t slice) {
  for (uint32_t block = blocks.count(); block-- > 0;) {
    const std::string name = fmt::format("rank {} (", block);
    if (const size_t at = text.find(name); at != std::string::npos) {
      text.replace(at, name.size(), fmt::format("rank {} (", blocks.carrier_of(block, slice)));
    }
  }
  return text;
}

}  // namespace

LocalGroup::LocalGroup(std::unique_ptr<Group> flat, const Blocks& blocks,
                       std::unique_ptr<SharedRing> ring, std::vector<Carrier> carriers)
    : flat_(std::move(flat)),
      blocks_(blocks),
      ring_(std::move(ring)),
      carriers_(std::move(carriers)) {
  progress_.add(ring_->doorbell(), ProgressThread::Trigger::on_each_write,
                [this] { locked_turn(); });
  const auto ask_for_turn = [this] { next_turn_.run_by(clock_now()); };
  flat_->on_progress(ask_for_turn);
  for (const Carrier& carrier : carriers_) carrier.group->on_progress(ask_for_turn);
  ask_for_turn();  // one of them may have failed already
}

LocalGroup::~LocalGroup() {
  progress_.remove(ring_->doorbell());
  next_turn_.stop();
  flat_.reset();  // it may still be writing a vote into the schedule
}

void LocalGroup::join() {
  on_each_carrier([](Group& carrier) { carrier.join(); });
  flat_->wait(flat_->post({.kind = SUMBOX_BARRIER}), kNever);  // for the other ranks' carriers
}

Ticket LocalGroup::post(const sumbox_collective& collective) {
  const Request request = make_request(collective, rank_, blocks_.ranks, flat_->wire());
  const Lock lock(mutex_);
  throw_if_failed();
  check_room(schedule_.posted() - schedule_.completed());
  const Ticket ticket = schedule_.add(collective, request);
  turn();
  return ticket;
}

void LocalGroup::wait(Ticket ticket, Time until) {
  Lock lock(mutex_);
  check_ticket(ticket, schedule_.posted());
  while (schedule_.completed() < ticket) {
    throw_if_failed();
    if (clock_now() >= until) {
      const bool is_under_way = schedule_.is_waiting_for_pipeline() && flat_->info().boxes > 0;
      throw WorkerError(Status::timeout,
                        fmt::format("timed out: collective {} is {}", schedule_.completed() + 1,
                                    is_under_way ? "under way, and every rank has posted it"
                                                 : flat_->describe_wait()));
    }
    progressed_.wait_until(lock, std::min(until, clock_now() + 1h));
  }
}

void LocalGroup::abort(const std::string& reason) {
  const Lock lock(mutex_);
  flat_->abort(reason);
  turn();
}

void LocalGroup::close(Time until) {
  Lock lock(mutex_);
  const Ticket last = schedule_.posted();
  lock.unlock();
  try {
    if (last > 0) wait(last, until);
  } catch (const WorkerError& error) {
    // Without a word, the ranks that it waited for would be told that this one had died.
    flat_->fail({error.status, fmt::format("gave up closing: {}", error.what())});
    throw;
  }
  on_each_carrier([until](Group& carrier) { carrier.close(until); });
  flat_->close(until);
}

int LocalGroup::completion_descriptor() {
  const Lock lock(mutex_);
  return completions_.descriptor();
}

sumbox_info LocalGroup::info() {
  const Lock lock(mutex_);
  sumbox_info total = flat_->info();
  total.completed = schedule_.completed();
  for (const Carrier& carrier : carriers_) {
    const sumbox_info part = carrier.group->info();
    total.chunks_sent += part.chunks_sent;
    total.chunks_resent += part.chunks_resent;
    total.packets_rejected += part.packets_rejected;
    total.regroups = std::max(total.regroups, part.regroups);
  }
  return total;
}

void LocalGroup::locked_turn() {
  const Lock lock(mutex_);
  turn();
}

void LocalGroup::turn() {
  if (failure_) return;
  const Ticket completed_before = schedule_.completed();
  // Read first, so that what completed before the failure still counts.
  std::optional<Failure> failure = flat_->progress().failure;
  try {
    schedule_.advance();
    if (check_carriers() && pipeline_.advance()) {
      schedule_.advance();
      const Time now = clock_now();
      next_turn_.run_by(now);
      release_ring_at_ = now + kIdleTimeout;
    }
    release_idle_memory();
  } catch (const WorkerError&) {
    // A post found its group failed. That group's descriptor brings the turn that deals with it.
  } catch (const std::exception& error) {
    flat_->fail({Status::system, fmt::format("failed: {}", explain(error))});
  }
  announce(completed_before, std::move(failure));
}

void LocalGroup::release_idle_memory() {
  if (clock_now() >= release_ring_at_) {
    pipeline_.release_memory();
    release_ring_at_ = kNever;
  }
  next_turn_.run_by(release_ring_at_);
}

// False if one has failed.
bool LocalGroup::check_carriers() {
  for (const Carrier& carrier : carriers_) {
    const std::optional<Failure> failure = carrier.group->progress().failure;
    if (!failure) continue;
    blame_carrier_at_ = std::min(blame_carrier_at_, clock_now() + kCarrierGrace);
    next_turn_.run_by(blame_carrier_at_);
    if (clock_now() >= blame_carrier_at_) {
      flat_->fail(
          {failure->status, fmt::format("cannot carry its server's slice {}: {}", carrier.slice,
                                        with_world_ranks(failure->text, blocks_, carrier.slice))});
    }
    return false;
  }
  return true;
}

void LocalGroup::announce(Ticket completed_before, std::optional<Failure> failure) {
  failure_ = std::move(failure);
  if (failure_) {
    for (const Carrier& carrier : carriers_) carrier.group->abort(failure_->text);
  } else if (schedule_.completed() == completed_before) {
    return;
  }
  progressed_.notify_all();
  completions_.raise();
}

// The call may block: if the flat group fails meanwhile, turn() aborts the carrier.
void LocalGroup::on_each_carrier(const std::function<void(Group&)>& call) {
  try {
    for (const Carrier& carrier : carriers_) call(*carrier.group);
  } catch (const WorkerError& error) {
    if (error.status == Status::timeout) throw;
    Lock lock(mutex_);
    progressed_.wait_for(lock, 2 * kCarrierGrace, [this] { return failure_.has_value(); });
    throw_if_failed();
    throw;
  }
}

void LocalGroup::throw_if_failed() const {
  if (failure_) throw WorkerError(*failure_);
}

}  // namespace sumbox
