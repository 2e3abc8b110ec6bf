#include "report/why/bottleneck.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace sumbox {
namespace {

constexpr double kLightLoss = 0.005;

Finding slow_ranks(const StreamEvidence& stream) {
  const auto waited = [](const RankReport& rank) {
    return rank.waited_for_seconds - rank.late_start_seconds;
  };
  const RankReport& last = *std::ranges::max_element(stream.group.ranks, {}, waited);
  const std::string speed = fmt::format(
      "no link, port or core was full, at {} from each rank",
      speed_text(stream.group.received_bytes / stream.streaming_seconds / stream.group.size));
  if (waited(last) < 0.75 * stream.streaming_seconds) {
    return {.summary = "the ranks hand over their data no faster", .evidence = {speed}};
  }
  return {.cause = Cause::late_rank,
          .summary = fmt::format("{} falls behind within its collectives", rank_name(last)),
          .evidence = {fmt::format("the others waited for it for {} of the time",
                                   percent_text(ratio(waited(last), stream.seconds()))),
                       speed},
          .rank = last.rank,
          .host = last.host};
}

Finding by_surest_sign(const StreamEvidence& stream) {
  if (auto found = rule::at_its_allocation(stream)) return *found;
  if (auto found = rule::full_link(stream)) return *found;
  if (auto found = rule::full_port(stream)) return *found;
  if (auto found = rule::paced_chunk_by_chunk(stream)) return *found;
  if (auto found = rule::loss_above(stream, rule::kHeavyLoss)) return *found;
  if (auto found = rule::full_core(stream)) return *found;
  if (auto found = rule::standing_queue(stream)) return *found;
  if (auto found = rule::loss_above(stream, kLightLoss)) return *found;
  if (auto found = rule::full_flight(stream)) return *found;
  return slow_ranks(stream);
}

}  // namespace

Finding find_bottleneck(const StreamEvidence& stream) {
  if (stream.rails.empty()) return {.summary = "no rank sent anything of the collective under way"};
  Finding finding = by_surest_sign(stream);
  if (const auto loss = rule::loss_above(stream, kLightLoss);
      loss && finding.cause != Cause::loss) {
    finding.evidence.push_back("besides, " + loss->evidence.front());
  }
  const auto down =
      std::ranges::find_if(stream.own_rails, [](const auto& rail) { return !rail.second.up; });
  if (down != stream.own_rails.end()) {
    finding.evidence.push_back(fmt::format("besides, the rail from {} of {} to port {} is down",
                                           down->first.nic, down->first.host, down->first.port));
  }
  return finding;
}

}  // namespace sumbox
