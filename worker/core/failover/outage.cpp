#include "worker/core/failover/outage.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "worker/core/stream/query_timer.hpp"

namespace sumbox {
namespace {

constexpr Duration kLongCalm = 15s;  // more than any failure takes to show
constexpr Duration kLongestProbing = 6s;
// A step that takes longer than this was a pause of this process, which uses up no timeout.
constexpr Duration kStep = 1s;
constexpr Duration kLongestStep = 2 * kStep;

}  // namespace

Outage::Outage(Duration reconnect_timeout, Duration rank_timeout, uint32_t ranks)
    : reconnect_timeout_(reconnect_timeout),
      rank_timeout_(rank_timeout),
      time_to_rejoin_(1500ms + ranks * 300us) {}

void Outage::begin(Failure cause, uint64_t position, Time now) {
  if (std::exchange(is_on_, true)) return;
  const bool has_gained = std::exchange(position_, position) != position;
  if (has_gained || now - ended_ > kLongCalm) {
    without_box_ = without_rank_ = {};
    was_suspected_ = false;
  }
  cause_ = std::move(cause);
  view_ = {};
  advanced_ = now;
}

void Outage::end(Time now) {
  if (!is_on_) return;
  advance({}, now);
  is_on_ = false;
  was_suspected_ |= std::exchange(suspicion_, {}).has_value();
  restart_suspect_timeout();
  ended_ = now;
}

void Outage::advance(View view, Time now) {
  if (!is_on_) return;
  const Duration step = std::min(now - std::exchange(advanced_, now), kLongestStep);
  const View before = std::exchange(view_, view);
  if (suspicion_ && before.is_kept_waiting) kept_waiting_ += step;
  const bool is_for_rank = suspicion_ && before.box_answers && without_rank_ < rank_timeout_;
  (is_for_rank ? without_rank_ : without_box_) += step;
}

bool Outage::suspect(const Failure& accusation) {
  const bool is_silent = accusation.cause == Failure::Cause::rank_silent;
  if (!suspicion_)
    without_rank_ += is_silent ? kSilenceLimit : QueryTimer::kGiveUp;  // to notice it
  // The first says most, unless another rank has fallen silent since.
  if (suspicion_ && (!is_silent || accusation == *suspicion_)) return false;
  suspicion_ = accusation;
  return true;
}

void Outage::restart_suspect_timeout() {
  has_seen_suspect_ = false;
  view_.is_kept_waiting = false;
  kept_waiting_ = {};
}

Duration Outage::time_to_verdict() const {
  const Duration of_timeout = rank_timeout_ - without_rank_;
  if (was_suspected_ && of_timeout <= 0s && !is_urgent()) return {};
  // However short the timeout, a rank that was only cut off from one box has time to reach another.
  const Duration to_show = (has_seen_suspect_ ? kLongestProbing : time_to_rejoin_) - kept_waiting_;
  return is_urgent() ? to_show : std::max(to_show, of_timeout);
}

bool Outage::is_lasting() const {
  return has_timed_out() || (is_on_ && without_box_ >= time_to_rejoin_);
}

Failure Outage::verdict() const {
  if (is_urgent()) return {suspicion_->status, suspicion_->text};
  return {suspicion_->status, fmt::format("{}; given up after {:g} s (SUMBOX_RANK_TIMEOUT)",
                                          suspicion_->text, seconds(rank_timeout_))};
}

std::optional<std::string> Outage::warning() const {
  if (is_urgent() || without_rank_ >= rank_timeout_) return std::nullopt;
  return fmt::format("{}; waiting up to {:g} s for it (SUMBOX_RANK_TIMEOUT)", suspicion_->text,
                     seconds(rank_timeout_));
}

Time Outage::deadline() const {
  if (!is_on_) return kNever;
  Duration step = std::min(kStep, reconnect_timeout_ - without_box_);
  if (suspicion_ && (view_.is_kept_waiting || view_.box_answers))
    step = std::min(step, time_to_verdict());
  return advanced_ + std::max<Duration>(step, 1ms);
}

}  // namespace sumbox
