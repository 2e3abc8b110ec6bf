#include "control/groups/silent_ranks.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace sumbox {
namespace {

constexpr size_t kMostSilentRanks = 128;  // they hold descriptors that no other limit counts
// A rank whose cable is back may reset its old connection too, but then it joins within this time.
constexpr Duration kTimeToComeBack = 3s;
constexpr Duration kMemory = 10s;  // longer than a rejoin lasts

}  // namespace

std::optional<Failure> SilentRanks::SilentRank::verdict(const Roster& roster, Time now) const {
  const bool has_died = reset_at != kNever && now - reset_at >= kTimeToComeBack;
  // The ranks of a group that has started keep this time themselves, over all of their boxes.
  const bool is_out_of_time = !roster.is_rejoin() && now - silent_since >= timeout;
  const auto knew_it = [this](uint64_t nonce) { return nonces.contains(nonce); };
  if (!(has_died || is_out_of_time) || std::ranges::none_of(roster.nonces(), knew_it))
    return std::nullopt;
  if (has_died) return Failure{Status::rank_lost, name + " fell silent, and then died"};
  return Failure{Status::rank_lost,
                 fmt::format("{} fell silent while the group was forming, and did not come back "
                             "within {:g} s (SUMBOX_RANK_TIMEOUT)",
                             name, seconds(timeout)),
                 false};
}

void SilentRanks::add(ConnectionId id, SilentRank silent) {
  if (silent_ranks_.size() == kMostSilentRanks) remove(silent_ranks_.begin()->first);
  silent_ranks_.emplace(id, std::move(silent));
}

void SilentRanks::remove(ConnectionId id) {
  if (silent_ranks_.erase(id) > 0) context_.hang_up(id);
}

void SilentRanks::on_join(const GroupName& group, uint32_t rank) {
  for (const auto& [id, silent] : silent_ranks_) {
    if (silent.group == group && silent.rank == rank) return remove(id);
  }
}

void SilentRanks::on_reset(ConnectionId id) {
  if (const auto found = silent_ranks_.find(id); found != silent_ranks_.end())
    found->second.reset_at = context_.now;
}

void SilentRanks::forget_old() {
  for (auto next = silent_ranks_.begin(); next != silent_ranks_.end();) {
    const auto& [id, silent] = *next++;
    const Time done = std::min(silent.reset_at, silent.silent_since + silent.timeout);
    if (context_.now - done > kMemory + kSilenceLimit) remove(id);
  }
}

}  // namespace sumbox
