#include "worker/core/paths/path_balancer.hpp"

#include <algorithm>
#include <array>
#include <utility>

#include "protocol/wire.hpp"

namespace sumbox {
namespace {

// A queue sums up a path's overload, so a weight that summed up the queue in its turn would swing.
// Most of the correction therefore lasts only as long as the queue, and the estimate moves slowly.
constexpr double kPassingGain = 0.4;
constexpr double kLastingGain = 0.08;
constexpr double kLossGain = 0.5;  // a small buffer shows loss and no delay
// One NIC's paths usually share its queue, which leaves nothing else to keep them level.
constexpr double kPullWithinRail = 0.01;
constexpr double kLeastShare = 1.0 / 512;  // so that even the slowest path is still measured

constexpr Duration kShortestRevision = 1ms;
constexpr uint32_t kFewestSamples = 16;

}  // namespace

PathBalancer::PathBalancer(const std::vector<Hint>& paths) : usable_(paths.size()) {
  for (const Hint& hint : paths) paths_.push_back({.rail = hint.rail, .estimate = hint.rate});
  normalise();
  for (PathState& path : paths_) path.weight = path.estimate;
}

bool PathBalancer::set_usable(uint8_t path, bool is_usable) {
  PathState& state = paths_[path];
  if (std::exchange(state.is_usable, is_usable) == is_usable) return false;
  usable_ += is_usable ? 1 : -1;
  state.weight = state.estimate;
  state.queue = state.round_trips = {};
  state.samples = state.losses = 0;
  for (PathState& each : paths_) each.used = 0;
  change_path(1);
  return true;
}

void PathBalancer::choose_path(uint32_t batch, bool starts_burst) {
  if (in_batch_ >= (starts_burst ? (batch + 1) / 2 : batch)) change_path(batch);
}

void PathBalancer::sent(uint32_t chunks) {
  in_batch_ += chunks;
  paths_[current_].used += chunks / paths_[current_].weight;
}

uint8_t PathBalancer::pick() {
  choose_path(1, true);
  sent(1);
  return current_;
}

void PathBalancer::change_path(uint32_t batch) {
  double least = std::numeric_limits<double>::infinity();
  for (size_t index = 0; index < paths_.size(); ++index) {
    const double halfway = paths_[index].used + 0.5 * batch / paths_[index].weight;
    if (is_usable(index) && halfway < least) {
      least = halfway;
      current_ = index;
    }
  }
  in_batch_ = 0;
}

void PathBalancer::measured(uint8_t path, Duration round_trip, Time now) {
  PathState& state = paths_[path];
  if (!state.is_usable || round_trip < Duration::zero()) return;
  state.shortest = std::min(state.shortest, round_trip);
  state.round_trips += round_trip;
  ++state.samples;
  if (++samples_ >= kFewestSamples && now >= round_end_) end_round(now);
}

void PathBalancer::end_round(Time now) {
  Duration longest = kShortestRevision;
  double total = 0;
  double mean_queue = 0;
  double losses = 0;
  std::array<double, kMaxRails> rail_estimates{};
  std::array<double, kMaxRails> rail_paths{};
  for (PathState& path : paths_) {
    if (!path.is_usable) continue;
    if (path.samples > 0) {
      longest = std::max(longest, path.round_trips / path.samples);
      path.queue = std::max(path.round_trips / path.samples - path.shortest, Duration::zero());
    } else {
      path.queue = path.queue * 3 / 4;  // unused, it drains
    }
    total += path.estimate;
    mean_queue += path.estimate * seconds(path.queue);
    losses += path.losses;
    rail_estimates[path.rail] += path.estimate;
    ++rail_paths[path.rail];
  }

  for (PathState& path : paths_) {
    if (!path.is_usable) continue;
    const double slack =
        std::clamp((mean_queue / total - seconds(path.queue)) / seconds(longest), -1.0, 1.0);
    const double loss = 1.0 * path.losses / std::max({path.samples, path.losses, 1U});
    const double excess_loss = loss - std::min(losses / samples_, 1.0);
    path.estimate +=
        kPullWithinRail * (rail_estimates[path.rail] / rail_paths[path.rail] - path.estimate);
    path.estimate *= (1 + kLastingGain * slack) * (1 - kLossGain * excess_loss);
    path.weight = 1 + kPassingGain * slack;
  }
  // Paths that are out keep their part, and so come back with it.
  double changed = 0;
  for (const PathState& path : paths_) changed += path.is_usable ? path.estimate : 0;
  for (PathState& path : paths_) {
    if (!path.is_usable) continue;
    path.estimate = std::max(path.estimate / changed, kLeastShare) * total;
    path.weight *= path.estimate;
    path.round_trips = {};
    path.samples = path.losses = 0;
  }
  normalise();
  samples_ = 0;
  round_end_ = now + longest;
}

void PathBalancer::normalise() {
  double total = 0;
  for (const PathState& path : paths_) total += path.estimate;
  for (PathState& path : paths_) path.estimate /= total;
}

}  // namespace sumbox
