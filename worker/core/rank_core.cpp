#include "worker/core/rank_core.hpp"

#include "base/text.hpp"
#include "worker/core/solo.hpp"

namespace sumbox {
namespace {

// More could not be in flight, and this bounds the search for conflicts.
constexpr size_t kMostStarted = Shape::max_in_flight(Shape::kMaxWindow);

}  // namespace

RankCore::RankCore(Options options, Time now)
    : own_name_(name_rank(options.terms.join.rank, options.terms.join.host)) {
  if (options.terms.boxes.empty()) return;
  flat_.emplace(options.terms, options.make_pool, requests_, 0, now);
  values_.emplace(options.terms.join.rank, options.terms.join.size,
                  std::bind_front(&Failover::name_of, &*flat_), requests_);
  if (options.local_first) {
    local_.emplace(std::move(options.terms), *options.local_first, std::move(options.make_pool),
                   *flat_, requests_);
  }
}

KernelChoice RankCore::choose_kernel(const std::string& name) {
  if (flat_) return flat_->choose_kernel(name);
  return "there is no kernel '" + name.substr(0, kMaxNameBytes) +
         "': kernels run in the box, which a group of one rank does not use";
}

Ticket RankCore::post(const Collective& collective, Watch watch) {
  if (!flat_) {
    run_alone(collective);
    return ++completed_;
  }
  flat_->forget_refused_kernels();
  Entry& entry = queue_.emplace_back(Entry{collective});
  if (Gauge::suits(collective.what, watch)) {
    entry.collective.gauge =
        &entry.gauge.emplace(collective.what, collective.wire, flat_->log().shape().ranks, watch);
  }
  return posted();
}

void RankCore::advance_queue(Time now) {
  for (; started_ > 0 && is_complete(queue_.front()); --started_, ++completed_) {
    if (measured_ == completed_) values_->add(++measured_, queue_.front().collective.gauge, now);
    if (values_->holds_result()) break;
    queue_.pop_front();
  }
  if (flat_->has_ended()) return;
  while (started_ < std::min(queue_.size(), kMostStarted) && start(queue_[started_])) ++started_;
  // A rank that closes waits for the flat group alone, and may be needed until all have finished.
  flat_->log().hold_back(queue_.empty() ? UINT64_MAX : queue_.front().vote);
}

bool RankCore::start(Entry& entry) {
  if (!entry.follows) entry.follows = latest_conflict(entry.collective);
  if (completed_ < *entry.follows) return false;

  const bool is_local = reducer_ != nullptr && reducer_->suits(entry.collective);
  if (reducer_ != nullptr && entry.state == Entry::State::queued) {
    entry.vote = flat_->log().post(entry.agreement.emplace(entry.collective, is_local).vote());
    entry.state = Entry::State::voting;
  }
  // What goes flat in any case need not wait for the vote.
  if (is_local && flat_->log().completed() < entry.vote) return false;
  if (is_local && entry.agreement->is_unanimous()) {
    entry.ticket = reducer_->post(entry.collective);
    entry.state = Entry::State::in_reducer;
  } else {
    flat_->note_posted(entry.collective.what);
    entry.ticket = flat_->log().post(entry.collective);
    entry.state = Entry::State::in_flat_group;
  }
  return true;
}

Ticket RankCore::latest_conflict(const Collective& next) const {
  for (size_t i = started_; i-- > 0;) {
    if (conflict(queue_[i].collective, next, reducer_ == nullptr)) return completed_ + i + 1;
  }
  return 0;
}

bool RankCore::is_complete(const Entry& entry) {
  const bool is_flat = entry.state == Entry::State::in_flat_group;
  return (is_flat ? flat_->log().completed() : reducer_->completed()) >= entry.ticket;
}

void RankCore::on_datagrams(LinkId link, std::span<const Incoming> datagrams, Time now) {
  Failover& group = group_of(link);
  Session* const session = group.session(link.box);
  if (session != nullptr && session->on_datagrams(datagrams, now)) group.wake();
}

void RankCore::on_event(LinkId link, io::Event event, Time now) {
  const Session* const session = group_of(link).session(link.box);
  const auto* const findings = std::get_if<message::Findings>(std::get_if<Message>(&event));
  // Findings outlast a session, and so are not its business.
  if (findings != nullptr && link.group == 0 && session != nullptr && session->replay_from() &&
      (flat_->has_started() || findings->list.empty()))
    return values_->on_findings(*findings, now);
  group_of(link).on_event(link.box, std::move(event), now);
}

void RankCore::advance(Time now) {
  if (!flat_) return;
  flat_->advance(now);
  if (!flat_->has_started()) return;
  advance_values(now);
  advance_queue(now);
  if (local_) {
    reducer_steps_ += local_->advance(now) ? 1 : 0;
    reducer_ = local_->reducer();
    advance_queue(now);
  }
  const bool has_finished = is_leaving_ && queue_.empty();
  if (has_finished) values_->finish();
  advance_values(now);
  if (!has_finished) return;
  const bool may_hear = flat_->first_link(now) || flat_->state() < Failover::State::streaming;
  flat_->leave(may_hear && values_->holds_leave());
  if (!local_) return;
  for (Failover& group : local_->slice_groups()) group.leave();
}

void RankCore::advance_values(Time now) {
  const std::optional<LinkIo> box = flat_->first_link(now);
  if (flat_->state() == Failover::State::failed) {
    // The others may have had a result with this rank's NaN, and exited before it had its own.
    for (; measured_ < completed_ + started_; ++measured_)
      values_->add(measured_ + 1, queue_[measured_ - completed_].collective.gauge, now);
  }
  if (flat_->misses_a_rank()) values_->own_up();
  if (!box && flat_->state() >= Failover::State::finishing) return values_->give_up();
  values_->advance(box, flat_->regroups(), now);
}

void RankCore::transmit(LinkId link, Time now, Outbox& outbox) {
  Failover& group = group_of(link);
  Session* const session = group.session(link.box);
  if (session != nullptr && session->transmit(now, outbox)) group.wake();
}

Time RankCore::deadline() const {
  if (!flat_) return kNever;
  return std::min({flat_->deadline(), values_->deadline(), local_ ? local_->deadline() : kNever});
}

void RankCore::abort(Status status, const std::string& text, Time now) {
  if (flat_) return flat_->abort(status, text, now);
  if (!failure_alone_) failure_alone_ = {status, own_name_ + " " + printable(text)};
}

RankCore::Phase RankCore::phase() const {
  if (!flat_) return failure_alone_ ? Phase::failed : is_leaving_ ? Phase::closed : Phase::open;
  if (flat_->state() == Failover::State::failed) return Phase::failed;
  if (!flat_->has_started() || (local_ && !local_->has_started())) return Phase::joining;
  const bool is_closed = flat_->has_ended() && std::ranges::all_of(groups(), &Failover::has_ended);
  return is_closed ? Phase::closed : Phase::open;
}

uint64_t RankCore::progress() const {
  return reducer_steps_ + (flat_ && flat_->has_started() ? flat_->log().lowest_missing() : 0);
}

bool RankCore::has_work() const {
  if (queue_.empty()) return false;
  return reducer_ != nullptr || started_ < queue_.size() || flat_->has_unsent();
}

bool RankCore::has_unsent() const {
  return flat_->has_unsent() ||
         (local_ && std::ranges::any_of(local_->slice_groups(), &Failover::has_unsent));
}

std::vector<const Failover*> RankCore::groups() const {
  std::vector<const Failover*> all;
  if (flat_) all.push_back(&*flat_);
  if (!local_) return all;
  for (const Failover& group : local_->slice_groups()) all.push_back(&group);
  return all;
}

RankCore::Usage RankCore::usage() const {
  Usage usage{.block_width = local_ ? local_->block_width() : 1};
  if (flat_ && flat_->has_started()) {
    usage.sessions = flat_->sessions_in_use();
    usage.shape = flat_->log().shape();
  }
  for (const Failover* group : groups()) {
    usage.counts += group->counts();
    usage.regroups = std::max(usage.regroups, group->regroups());
  }
  return usage;
}

std::string RankCore::describe_wait() const {
  const bool is_local = !queue_.empty() && queue_.front().state == Entry::State::in_reducer;
  if (is_local && flat_->state() == Failover::State::streaming)
    return "under way, and every rank has posted it";
  return flat_->describe_wait().value_or(queue_.empty()
                                             ? "waiting for other ranks to get their results"
                                             : "under way, with no rank known to be late");
}

}  // namespace sumbox
