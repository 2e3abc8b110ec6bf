#include "worker/core/failover/outage_policy.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace sumbox {
namespace {

using std::ranges::all_of;
using std::ranges::any_of;

// The box ends a join that takes too long, and knows who is missing. This is in case it does not.
constexpr Duration kJoinGrace = 45s;
// An incomplete rejoin ends after this, with the names of the missing, and is tried again.
constexpr Duration kLongestRejoin = 5s;

}  // namespace

OutagePolicy::OutagePolicy(const GroupTerms& terms, std::span<const BoxSlot> slots, LinkIo io,
                           Time now)
    : slots_(slots),
      io_(io),
      outage_(terms.reconnect_timeout, terms.rank_timeout, terms.join.size),
      first_join_timeout_(static_cast<int64_t>(terms.join.timeout_ms) * 1ms),
      join_deadline_(now + first_join_timeout_) {}

void OutagePolicy::on_streaming(Time now) {
  has_started_ = true;
  if (std::exchange(has_warned_, false)) io_.warn("all ranks are back, and the job has resumed");
  outage_.end(now);
}

void OutagePolicy::on_session_lost(const Session& session, Time now) {
  const Failure& failure = session.failure();
  const bool is_silent = failure.cause == Failure::Cause::rank_silent;
  if (!has_started_ && (failure.status == Status::box_lost || is_silent)) {
    has_lost_box_ = true;
    outage_.begin(failure, 0, now);
  }
  if (failure.cause == Failure::Cause::box_starved) outage_.blame_box(failure);
  if (failure.status != Status::rank_lost || !has_started_ || !outage_.is_on()) return;
  // A rank that has itself just been cut off from a box ignores its report that another is lost.
  if (session.liveness().was_lately_cut_off(now)) return;
  if (session.assignment() == nullptr && !is_silent) return;
  // Its own word is not enough, until the box has had the chance to say that it is at fault.
  if (session.has_ended()) suspect(failure);
}

void OutagePolicy::suspect(const Failure& accusation) {
  if (!outage_.suspect(accusation)) return;
  if (const std::optional<std::string> warning = outage_.warning()) {
    io_.warn(*warning);
    has_warned_ = true;
  }
}

std::optional<OutagePolicy::GiveUp> OutagePolicy::on_attempt_failed(const BoxSlot& slot, Time now) {
  const Failure& fault = *slot.fault();
  // The first join ends as soon as every box has refused it.
  const bool is_first_join = !has_started_ && !(has_lost_box_ && outage_.is_on());
  // Other ranks may have started before a box was lost, and their short rejoins end this one's too.
  const bool was_cut_short =
      has_lost_box_ && now < join_deadline_ && any_of(slots_, &BoxSlot::has_timed_out);
  if (is_first_join && !was_cut_short && all_of(slots_, &BoxSlot::has_refused))
    return GiveUp{.error = Failure{fault.status, describe_faults()}};

  if (!has_started_ && !has_lost_box_ && all_of(slots_, &BoxSlot::is_down)) {
    outage_.begin(fault, 0, now);
    if (outage_.timeout() == 0s) return {};
    io_.warn(fmt::format("waiting up to {:g} s for a box: {}",
                         seconds(std::min(outage_.timeout(), first_join_timeout_)),
                         describe_faults()));
  } else if (fault.status == Status::timeout && outage_.suspicion() &&
             fault.rank != outage_.suspicion()->rank) {
    // A rejoin that ends for want of the suspect is no news. One that lacks another rank is.
    suspect({Status::rank_lost, fault.text, false, Failure::Cause::rank_silent, fault.rank});
  } else if (fault.status != Status::box_lost || fault.cause == Failure::Cause::box_starved) {
    const bool is_known = outage_.suspicion() && slot.answers(now);
    if (!is_known) io_.warn(fault.text + "; trying again");
  }
  return {};
}

void OutagePolicy::watch(Time now) {
  const auto any_joined = [this](auto has) {
    return any_of(slots_,
                  [&](const BoxSlot& slot) { return slot.is_joined() && has(*slot.session()); });
  };
  const bool is_joined = any_of(slots_, &BoxSlot::is_joined);
  if (any_joined([](const Session& each) { return !each.has_started() && each.is_gathered(); }))
    outage_.saw_suspect();
  // A box that this rank does not hear may not hear the suspect either.
  const bool hears_no_box = is_joined && !any_joined([now](const Session& each) {
                              return !each.liveness().has_missed_heartbeat(now);
                            });
  // Joining takes no probes, so this rank's own need not be through to see who is missing.
  const bool is_kept_waiting = any_joined([this](const Session& each) {
    return !outage_.has_seen_suspect() || each.handshake().step() == Handshake::Step::gathering;
  });
  const auto answers = [now](const BoxSlot& slot) { return slot.answers(now); };
  outage_.advance({any_of(slots_, answers), is_kept_waiting}, now);
  const auto has_started = [](const BoxSlot& slot) { return slot.is(Session::Phase::started); };
  if (any_of(slots_, has_started) || hears_no_box) outage_.restart_suspect_timeout();
  // In the first join it is the caller's timeout that says how long other ranks may take.
  if (!has_started_ && is_joined) outage_.end(now);
}

std::optional<OutagePolicy::GiveUp> OutagePolicy::check(Time now) {
  watch(now);
  if (outage_.gives_up_on_suspect()) {
    const Failure verdict = outage_.verdict();
    return GiveUp{verdict.status, "gives up: " + verdict.text, verdict};
  }
  if (!outage_.has_timed_out() && (has_started_ || now < first_join_ends())) return {};

  const Failure& cause = outage_.cause();
  if (!has_started_ && !has_lost_box_ && outage_.is_on())
    return GiveUp{.error = Failure{Status::unreachable, describe_faults()}};
  if (!outage_.has_timed_out())
    return GiveUp{Status::timeout,
                  "found no box that started the group in time: " + describe_faults()};
  if (outage_.timeout() == 0s)
    return GiveUp{cause.status, "does not reconnect: " + cause.text, cause};
  return GiveUp{Status::box_lost,
                fmt::format("found no box to go on with in {:g} s (SUMBOX_RECONNECT_TIMEOUT). "
                            "First: {}. Last: {}",
                            seconds(outage_.timeout()), cause.text, describe_faults())};
}

Time OutagePolicy::first_join_ends() const {
  return outage_.is_on() ? join_deadline_ : join_deadline_ + kJoinGrace;
}

Time OutagePolicy::deadline() const {
  return std::min(outage_.deadline(), has_started_ ? kNever : first_join_ends());
}

Duration OutagePolicy::join_timeout(Time now) const {
  constexpr Duration kWhileStreaming = 60s;
  if (!has_started_) return std::max<Duration>(join_deadline_ - now, 0s);
  return outage_.is_on() ? std::min(kLongestRejoin, outage_.timeout() / 2) : kWhileStreaming;
}

Failure OutagePolicy::in_own_words(const Failure& failure) const {
  const bool knows_better = failure.status == Status::rank_lost && outage_.suspicion() &&
                            failure.text.find(outage_.suspicion()->text) != std::string::npos;
  return knows_better ? outage_.verdict() : failure;
}

std::string OutagePolicy::describe_faults() const {
  std::string text;
  for (const BoxSlot& slot : slots_) {
    if (!text.empty()) text += "; ";
    if (!slot.fault()) {
      text += "the group is forming again on the box at " + slot.name();
      continue;
    }
    const std::string& fault = slot.fault()->text;
    if (slots_.size() > 1 && fault.find(slot.name()) == std::string::npos)
      text += "at " + slot.name() + ", ";
    text += fault;
  }
  return text;
}

}  // namespace sumbox
