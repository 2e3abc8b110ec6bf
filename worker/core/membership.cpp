#include "worker/core/membership.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "base/text.hpp"

namespace sumbox {
namespace {

using SessionPhase = Session::Phase;

// The box ends a join that takes too long, and knows who is missing. This is in case it does not.
constexpr Duration kJoinGrace = 45s;
constexpr Duration kFirstGreeting = 7500ms;  // long enough for TCP's fourth try
constexpr Duration kLaterGreeting = 1500ms;  // TCP backs off, and a new connection does not
constexpr Duration kRetryWhileStalled = 250ms;
constexpr Duration kRetryWhileStreaming = 1s;
// An incomplete rejoin ends after this, with the names of the missing, and is tried again.
constexpr Duration kLongestRejoin = 5s;
constexpr Duration kLongestJoinWhileStreaming = 60s;

// The other failures say only that this box is of no use for now.
bool ends_the_group(const Failure& failure) {
  return failure.final && failure.status >= Status::mismatch;
}

}  // namespace

Membership::Membership(Terms terms, Site& site, Time now)
    : terms_(std::move(terms)),
      site_(site),
      outage_(terms_.reconnect_timeout, terms_.rank_timeout, terms_.join.size),
      join_deadline_(now + static_cast<int64_t>(terms_.join.timeout_ms) * 1ms) {
  for (const std::string& box : terms_.boxes) contacts_.emplace_back(box, terms_.token);
  terms_.join.rank_timeout_ms = terms_.rank_timeout / 1ms;
  if (terms_.join.rank == 0) dealer_.emplace();
}

void Membership::receive(Time now) {
  if (has_ended()) return;
  for (Contact& contact : contacts_) contact.receive(now);
  decide(now);
}

Time Membership::send(Time now) {
  check_leavers();
  Time due = kNever;
  for (Contact& contact : contacts_) {
    if (const Session* session = contact.session()) {
      const SessionPhase before = session->phase();
      due = std::min(due, contact.send(now));
      if (session->phase() != before || session->has_ended()) due = now;  // to act on that
    } else if (!is_settled()) {
      due = std::min(due, next_attempt(contact));
    }
  }
  if (has_ended()) {
    in_use_.clear();
    for (Contact& contact : contacts_) contact.close(now);
    return kNever;
  }
  if (is_settled()) return phase_ == Phase::leaving && due == kNever ? now : due;
  if (dealer_) due = std::min(due, dealer_->deadline());
  if (!journal_) due = std::min(due, first_join_ends());
  return std::min(due, outage_.deadline());
}

void Membership::decide(Time now) {
  for (Contact& contact : contacts_) follow(contact, now);
  if (has_ended()) return;
  if (is_settled()) return finish(now);

  if (dealer_ && in_use_.empty()) dealer_->deal(contacts_, now);
  if (dealer_ && is_streaming_ && outage_.timeout() > 0s) {
    if (const auto reason = dealer_->reconsider(contacts_, now)) {
      for (const Contact* contact : in_use_)
        contact->session()->part({Status::box_lost, *reason}, now);
      regroup({Status::box_lost, own_name() + " " + *reason}, now);
    }
  }
  look_for_deal(now);
  if (!is_streaming_ && !in_use_.empty()) resume(now);
  if (!is_streaming_) follow_outage(now);
  if (!is_streaming_) check_patience(now);
  if (!has_ended()) dial(now);
}

// Acts on what has become of the contact's session.
void Membership::follow(Contact& contact, Time now) {
  Session* const session = contact.session();
  if (session == nullptr || has_ended()) return;
  if (session->phase() == SessionPhase::started && journal_ && session->roll() != roll_) {
    contact.reject(Status::refused,
                   fmt::format("processes of another job with this name have joined the box at "
                               "{}: give each job that is started by hand its own SUMBOX_JOB",
                               contact.name()),
                   now);
  }
  if (const auto& leave = session->first_to_leave(); leave && session->roll() == roll_) {
    const bool is_false = leave->settled && journal_ && journal_->completed() < leave->posted;
    if (!is_settled() && !is_false &&
        (!first_to_leave_ || leave->posted <= first_to_leave_->posted))
      first_to_leave_ = leave;
  }
  if (is_streaming_ && session->is_draining() && session->deal() == nullptr)
    session->part({Status::box_lost, "has no need of a box that is draining"}, now);
  if (session->is_over() && !is_settled()) on_loss(*session, now);
  if (session->has_ended()) on_end(contact, now);
}

// This may be called many times for one session: parting, it can still hear of a better reason.
void Membership::on_loss(const Session& session, Time now) {
  const Failure& failure = session.failure();
  const message::Deal* const deal = session.deal();
  // The other ranks may not be at that box yet, so they are told through those that they use.
  if (failure.cause == Failure::Cause::job_killed) {
    abort(failure.status, "stops: " + failure.text);
    failure_ = failure;
    return;
  }
  // A session that only waits beside the stream may have met strangers, and has no say.
  const bool is_aborted =
      failure.status == Status::aborted && session.has_started() && session.roll() == roll_;
  const bool has_say = deal != nullptr || !journal_ || is_aborted ||
                       (!is_streaming_ && failure.status != Status::mismatch);
  if (has_say && ends_the_group(failure)) {
    // Another rank has come to the verdict first, on the same grounds.
    const bool knows_better = failure.status == Status::rank_lost && outage_.suspicion() &&
                              failure.text.find(outage_.suspicion()->text) != std::string::npos;
    return fail(knows_better ? outage_.verdict() : failure, now);
  }
  if (!journal_ &&
      (failure.status == Status::box_lost || failure.cause == Failure::Cause::rank_silent)) {
    has_lost_box_ = true;
    outage_.begin(failure, 0, now);
  }
  if (deal == nullptr) return weigh_accusation(session, now);

  if (std::ranges::count(in_use_, &session, &Contact::session) > 0) regroup(failure, now);
  for (const Contact& other : contacts_) {
    if (other.deal() != nullptr && other.deal()->round == deal->round)
      other.session()->part({Status::box_lost, "regroups: " + failure.text}, now);
  }
  weigh_accusation(session, now);
}

void Membership::weigh_accusation(const Session& session, Time now) {
  const Failure& failure = session.failure();
  if (failure.cause == Failure::Cause::box_starved) outage_.blame_box(failure);
  // A box that this rank could hardly hear itself is no witness against another.
  if (failure.status != Status::rank_lost || !journal_ || is_streaming_ || session.was_shaky(now))
    return;
  if (session.deal() == nullptr && failure.cause != Failure::Cause::rank_silent) return;
  // Its own word is not enough, until the box has had the chance to say that it is at fault.
  if (session.has_ended()) accuse(failure);
}

void Membership::accuse(const Failure& accusation) {
  if (!outage_.suspect(accusation)) return;
  if (const std::optional<std::string> warning = outage_.warning()) {
    site_.warn(*warning);
    has_warned_ = true;
  }
}

void Membership::on_end(Contact& contact, Time now) {
  std::erase(in_use_, &contact);
  contact.close(now);
  const std::optional<Failure>& fault = contact.fault();
  if (!fault || has_ended() || is_settled()) return;
  if (fault->status == Status::refused && try_new_token(contact)) return;

  // The first join ends as soon as every box has turned it down.
  const bool is_first_join = !journal_ && !(has_lost_box_ && outage_.is_on());
  // Other ranks may have started before a box was lost, and their short rejoins end this one's too.
  const bool was_cut_short = has_lost_box_ && now < join_deadline_ &&
                             std::ranges::any_of(contacts_, &Contact::has_timed_out);
  if (is_first_join && !was_cut_short && std::ranges::all_of(contacts_, &Contact::has_turned_down))
    return fail({fault->status, describe_faults()}, now);
  if (!journal_ && !has_lost_box_ && std::ranges::all_of(contacts_, &Contact::is_down))
    return wait_for_first_box(*fault, now);
  // A rejoin that ends for want of the suspect is no news. One that lacks another rank is.
  if (fault->status == Status::timeout && outage_.suspicion() && !outage_.is_about_suspect(*fault))
    return accuse({Status::rank_lost, fault->text, false, Failure::Cause::rank_silent});
  const bool is_known = outage_.suspicion() && contact.answers(now);
  const bool is_box_at_fault = fault->cause == Failure::Cause::box_starved;
  if ((fault->status != Status::box_lost || is_box_at_fault) && !is_known)
    site_.warn(fault->text + "; trying again");
}

bool Membership::try_new_token(Contact& contact) const {
  try {
    return terms_.read_token && contact.change_token(terms_.read_token());
  } catch (const std::exception& error) {  // perhaps it is being replaced just now
    site_.warn(error.what());
    return false;
  }
}

void Membership::wait_for_first_box(const Failure& fault, Time now) {
  outage_.begin(fault, 0, now);
  if (outage_.timeout() == 0s) return;
  const Duration most = std::min<Duration>(outage_.timeout(), terms_.join.timeout_ms * 1ms);
  site_.warn(fmt::format("waiting up to {:g} s for a box: {}", seconds(most), describe_faults()));
}

void Membership::regroup(const Failure& cause, Time now) {
  in_use_.clear();
  is_streaming_ = false;
  outage_.begin(cause, position(), now);
}

// A deal counts once all of its parts have come, each over its own box.
void Membership::look_for_deal(Time now) {
  const auto newest = std::ranges::max_element(contacts_, {}, [](const Contact& contact) {
    return contact.deal() != nullptr ? contact.deal()->round : 0;
  });
  const message::Deal* const deal = newest->deal();
  if (deal == nullptr || std::ranges::count(in_use_, &*newest) > 0) return;

  std::vector<Contact*> parts(deal->weights.size());
  for (Contact& contact : contacts_) {
    const message::Deal* const own = contact.deal();
    if (own != nullptr && own->round == deal->round && own->weights == deal->weights &&
        contact.session()->roll() == newest->session()->roll())
      parts[own->part] = &contact;
  }
  if (std::ranges::count(parts, nullptr) > 0) return;

  // From here on nothing is delivered, so the position that it reports stays true.
  for (const Contact* old : in_use_)
    old->session()->part({Status::box_lost, "has had a newer deal"}, now);
  if (!in_use_.empty()) regroup({Status::box_lost, "rank 0 has made a new deal"}, now);
  in_use_ = std::move(parts);
  for (const Contact* contact : in_use_) contact->session()->report(position());
}

void Membership::resume(Time now) {
  const auto knows_from = [](const Contact* each) { return each->session()->replay_from(); };
  if (!std::ranges::all_of(in_use_, [&](auto* each) { return knows_from(each).has_value(); }))
    return;
  Session& first = *in_use_.front()->session();
  const uint64_t from = *first.replay_from();
  Shape shape = first.shape();
  shape.window = first.deal()->window;
  const uint32_t chunk_bytes = journal_ ? journal_->shape().chunk_bytes : shape.chunk_bytes;
  const bool is_consistent = std::ranges::all_of(in_use_, [&](const Contact* each) {
    return knows_from(each) == from && each->session()->shape().chunk_bytes == chunk_bytes;
  });
  // A box that has been frozen may pass on a deal that is long over.
  if (!is_consistent || !(journal_ ? journal_->can_replay(from) : from == 0)) {
    first.part({Status::box_lost, "has been given a deal that it cannot follow"}, now);
    return on_loss(first, now);
  }

  if (!journal_) {
    journal_.emplace(shape, terms_.join.rank,
                     site_.make_pool(Journal::copies_for(shape.window), chunk_bytes));
    roll_ = first.roll();
    hosts_ = first.hosts();
  }
  journal_->deal(from, first.deal()->weights);
  for (const Contact* contact : in_use_) {
    contact->session()->stream(*journal_);
    if (phase_ == Phase::leaving) contact->session()->leave();
  }
  is_streaming_ = true;
  ++resumptions_;
  if (std::exchange(has_warned_, false)) site_.warn("all ranks are back, and the job has resumed");
  outage_.end(now);
}

void Membership::follow_outage(Time now) {
  const auto any_is = [this](SessionPhase phase) {
    return std::ranges::any_of(contacts_, [&](const Contact& each) { return each.is(phase); });
  };
  const auto has_all_ranks = [](const Contact& each) {
    return each.is_seated() && !each.session()->has_started() && each.session()->is_gathered();
  };
  if (std::ranges::any_of(contacts_, has_all_ranks)) outage_.saw_suspect();
  // A box that this rank does not hear may not hear the suspect either.
  const auto is_heard = [now](const Contact& each) {
    return each.is_seated() && !each.session()->has_missed_heartbeat(now);
  };
  const bool hears_no_box = std::ranges::any_of(contacts_, &Contact::is_seated) &&
                            std::ranges::none_of(contacts_, is_heard);
  // Joining takes no probes, so this rank's own need not be through to see who is missing.
  const bool is_kept_waiting = outage_.has_seen_suspect()
                                   ? any_is(SessionPhase::gathering)
                                   : std::ranges::any_of(contacts_, &Contact::is_seated);
  const auto answers = [now](const Contact& each) { return each.answers(now); };
  outage_.advance({std::ranges::any_of(contacts_, answers), is_kept_waiting}, now);
  if (any_is(SessionPhase::started) || hears_no_box) outage_.renew_patience();
  // In the first join it is the caller's timeout that says how long other ranks may take.
  if (!journal_ && std::ranges::any_of(contacts_, &Contact::is_seated)) outage_.end(now);
}

void Membership::check_patience(Time now) {
  const bool is_out_of_time = outage_.has_timed_out() || (!journal_ && now >= first_join_ends());
  if (outage_.has_verdict()) {
    const Failure verdict = outage_.verdict();
    abort(verdict.status, "gives up: " + verdict.text);
    failure_ = verdict;
  } else if (!is_out_of_time || close_without_box()) {
    return;
  } else if (!journal_ && !has_lost_box_ && outage_.is_on()) {
    fail({Status::unreachable, describe_faults()}, now);
  } else if (!outage_.has_timed_out()) {
    abort(Status::timeout, "found no box that started the group in time: " + describe_faults());
  } else if (outage_.timeout() == 0s) {
    abort(outage_.cause().status, "does not reconnect: " + outage_.cause().text);
    failure_ = outage_.cause();
  } else {
    abort(Status::box_lost,
          fmt::format("found no box to go on with in {:g} s (SUMBOX_RECONNECT_TIMEOUT). First: {}. "
                      "Last: {}",
                      seconds(outage_.timeout()), outage_.cause().text, describe_faults()));
  }
}

// The box may have died between telling one rank and another that the close was settled. No further
// message could rule that out, and a rank that does lack a result gets an error of its own.
bool Membership::close_without_box() {
  if (phase_ != Phase::leaving || !outage_.is_lasting() || outage_.suspicion() ||
      journal_->completed() < journal_->posted()) {
    return false;
  }
  site_.warn("closed with all of its results, but without word that the other ranks have theirs: " +
             outage_.cause().text);
  for (const Contact& contact : contacts_) {
    if (Session* session = contact.session()) session->part({Status::box_lost, "has finished"}, {});
  }
  phase_ = Phase::closed;
  return true;
}

Time Membership::first_join_ends() const {
  return outage_.is_on() ? join_deadline_ : join_deadline_ + kJoinGrace;
}

void Membership::check_leavers() {
  if (!first_to_leave_ || has_ended()) return;
  const auto [rank, posted, settled] = *first_to_leave_;
  if (journal_ && journal_->completed() >= posted && journal_->posted() > posted) {
    abort(Status::rank_lost, fmt::format("posted collective {}, but {} closed the group after {}",
                                         posted + 1, name_rank(rank, hosts_[rank]), posted));
  }
}

// Every rank has every result that there will be, so the loss of a box no longer matters.
void Membership::finish(Time now) {
  is_streaming_ = false;
  for (Contact& contact : contacts_) {
    Session* const session = contact.session();
    if (session != nullptr && !session->is_streaming())
      session->part({Status::box_lost, "has finished"}, now);
  }
  check_leavers();
  const auto is_gone = [](const Contact& contact) { return contact.session() == nullptr; };
  if (phase_ == Phase::leaving && std::ranges::all_of(contacts_, is_gone)) phase_ = Phase::closed;
}

Time Membership::next_attempt(const Contact& contact) const {
  const Time due = contact.next_attempt(is_streaming_ ? kRetryWhileStreaming : kRetryWhileStalled);
  const auto is_better = [&](const Contact& other) {
    return !other.is_down() && other.shunned_until() < contact.shunned_until();
  };
  return std::ranges::any_of(contacts_, is_better) ? std::max(due, contact.shunned_until()) : due;
}

void Membership::dial(Time now) {
  for (size_t box = 0; box < contacts_.size(); ++box) {
    Contact& contact = contacts_[box];
    if (contact.session() != nullptr || now < next_attempt(contact)) continue;
    Duration wait = std::max<Duration>(join_deadline_ - now, 0s);
    if (journal_) {
      wait = is_streaming_ ? kLongestJoinWhileStreaming
                           : std::min(kLongestRejoin, outage_.timeout() / 2);
    }
    Session::Offer offer{terms_.join, contact.token(), dealer_ ? dealer_->chunk_bytes() : 0,
                         journal_ || outage_.is_on() ? kLaterGreeting : kFirstGreeting};
    offer.join.timeout_ms = std::chrono::ceil<std::chrono::milliseconds>(wait).count();
    offer.join.stalled = outage_.is_on() && (journal_ || has_lost_box_);
    offer.join.rejoins = journal_.has_value();
    offer.join.attempt = attempts_++;
    std::unique_ptr<Link> link;
    try {
      link = site_.dial(box);
    } catch (const std::exception& error) {
      if (!journal_) throw;
      contact.fail_to_open({Status::system, error.what()}, now);
    }
    if (link) contact.open(std::move(link), std::move(offer), now);
  }
}

void Membership::leave() {
  if (phase_ != Phase::open) return;
  phase_ = Phase::leaving;
  for (const Contact& contact : contacts_) {
    if (Session* session = contact.session()) session->leave();
  }
}

void Membership::abort(Status status, const std::string& text) {
  if (has_ended()) return;
  for (const Contact& contact : contacts_) {
    if (Session* session = contact.session()) session->abort(status, text);
  }
  failure_ = {status, own_name() + " " + printable(text)};
  phase_ = Phase::failed;
}

// The box that said so tells the others too, and the other boxes must not tell them otherwise.
void Membership::fail(Failure failure, Time now) {
  for (const Contact& contact : contacts_) {
    if (Session* session = contact.session())
      session->part({Status::box_lost, "has failed: " + failure.text}, now);
  }
  failure_ = std::move(failure);
  phase_ = Phase::failed;
}

}  // namespace sumbox
