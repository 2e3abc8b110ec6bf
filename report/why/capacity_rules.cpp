#include <fmt/core.h>

#include <algorithm>

#include "report/why/bottleneck.hpp"

namespace sumbox::rule {
namespace {

constexpr double kTimedChunkSeconds = 300e-6;  // from here on, a rank sleeps before each chunk
constexpr double kLatestWakeUpSeconds = 0.05;
constexpr double kChunksInAQueue = 4;

std::string carried_text(double bytes_per_second, Rate rate) {
  return fmt::format("it carried {} of its {} while the job was sending",
                     speed_text(bytes_per_second), to_string(rate));
}

Finding its_allocation(const StreamEvidence& stream) {
  const RateReport& rate = stream.rate;
  const double speed = rate.charged_bytes / stream.streaming_seconds;
  Finding found{.evidence = {fmt::format("it had {} while it was sending, and is allocated {}",
                                         speed_text(speed), to_string(rate.allocated))}};
  std::string resource = "the reduce engines";
  if (rate.bound == Bound::port_in || rate.bound == Bound::port_out) {
    found.port = rate.bound_name;
    found.cause = Cause::box_port;
    resource = fmt::format("box port {}, {}", found.port,
                           rate.bound == Bound::port_in ? "inward" : "outward");
  } else if (rate.bound == Bound::server_in || rate.bound == Bound::server_out) {
    found.host = rate.bound_name;
    found.cause = Cause::worker_link;
    resource =
        fmt::format("the link {} {}", rate.bound == Bound::server_in ? "to" : "from", found.host);
  } else {
    found.cause = Cause::box_cores;
  }
  found.summary = fmt::format("the job fills {}", resource);
  if (rate.bound != Bound::max && !rate.bound_is_shared) return found;

  found.cause = Cause::policy;
  found.summary = rate.bound == Bound::max
                      ? fmt::format("the tenant is at its max{}",
                                    rate.bound_is_shared ? ", which its jobs share" : "")
                      : fmt::format("the job has its share of {}, which others use too", resource);
  const auto tenant = std::ranges::find(stream.box.tenants, rate.tenant, &TenantReport::name);
  if (tenant != stream.box.tenants.end()) {
    found.evidence.push_back(fmt::format("the tenant has weight {:g}, min {} and max {}",
                                         tenant->weight, to_string(tenant->min),
                                         to_string(tenant->max)));
  }
  return found;
}

}  // namespace

std::optional<Finding> at_its_allocation(const StreamEvidence& stream) {
  const RateReport& rate = stream.rate;
  const double speed = rate.charged_bytes / stream.streaming_seconds;
  const bool was_limited =
      std::max(rate.limited_seconds, rate.held_seconds) >= stream.streaming_seconds / 2 ||
      fullness(speed, rate.allocated) >= kFull;
  if (!was_limited || rate.bound == Bound::nothing) return std::nullopt;
  return its_allocation(stream);
}

// At a low allocation a rank sleeps before each chunk, and may not make up for waking late. So on a
// busy host the job stays well below its allocation, and its ranks, rails and cores all look slow.
// Yet without the allocation, one wake-up would serve a whole window.
std::optional<Finding> paced_chunk_by_chunk(const StreamEvidence& stream) {
  const RateReport& rate = stream.rate;
  if (rate.bound == Bound::nothing) return std::nullopt;
  const double taken = ratio(stream.streaming_seconds, stream.group.chunks);
  const double allowed =
      taken * fullness(rate.charged_bytes / stream.streaming_seconds, rate.allocated);
  // Results that were sent again prove nothing: a rank that wakes late asks for those too.
  const auto is_at_fault = [&](const RankRail& rail) {
    return stream.queue_on(rail) >= kChunksInAQueue * taken ||
           ratio(rail.lost_contributions, rail.received_packets) >= kHeavyLoss;
  };
  const auto is_at_work = [&](const CoreReport& core) {
    return core.busy_seconds >= kFullCore * stream.box.status.uptime_seconds;
  };
  if (allowed < kTimedChunkSeconds || taken - allowed > kLatestWakeUpSeconds ||
      std::ranges::any_of(stream.rails, is_at_fault) ||
      std::ranges::any_of(stream.box.status.cores, is_at_work)) {
    return std::nullopt;
  }
  Finding found = its_allocation(stream);
  found.evidence.push_back(
      fmt::format("at that rate a rank sleeps for {} before each chunk, and a chunk took {}: a "
                  "busy host wakes late",
                  delay_text(allowed), delay_text(taken)));
  return found;
}

std::optional<Finding> full_link(const StreamEvidence& stream) {
  const auto speed = [&](const RankRail& rail) {
    return stream.bytes_per_second_on({rail.rank->host, rail.nic, rail.address});
  };
  const auto full = [&](const RankRail& rail) { return fullness(speed(rail), rail.rate); };
  const RankRail& rail = *std::ranges::max_element(stream.rails, {}, full);
  if (full(rail) < kFull) return std::nullopt;
  Finding found =
      rail.blamed(Cause::worker_link, fmt::format("the link at {} is full", rail.name()),
                  carried_text(speed(rail), rail.rate));
  const auto count =
      std::ranges::count_if(stream.rails, [&](const RankRail& it) { return full(it) >= kFull; });
  if (count > 1) {
    found.evidence.push_back(
        fmt::format("{} of the job's {} rails are full", count, stream.rails.size()));
  }
  return found;
}

std::optional<Finding> full_port(const StreamEvidence& stream) {
  for (const PortReport& port : stream.box.ports) {
    double own = 0;
    for (const auto& [name, rail] : stream.own_rails)
      own += name.port == port.name ? rail.received_bytes : 0;
    if (own == 0) continue;
    // A port does not count what it sends by job, so the job's part is taken to be as coming in.
    const double all = std::max(received_on_link(port), sent_on_link(port));
    const double speed =
        stream.per_second(all * std::min(ratio(own, received_on_link(port)), 1.0), all);
    if (fullness(speed, port.rate) < kFull) continue;
    return Finding{.cause = Cause::box_port,
                   .summary = fmt::format("box port {} is full", port.name),
                   .evidence = {carried_text(speed, port.rate)},
                   .port = port.name};
  }
  return std::nullopt;
}

std::optional<Finding> full_core(const StreamEvidence& stream) {
  const std::vector<CoreReport>& cores = stream.box.status.cores;
  if (cores.empty()) return std::nullopt;
  double own_bytes = 0;
  double all_bytes = 0;
  for (const auto& [name, rail] : stream.own_rails) own_bytes += rail.received_bytes;
  for (const auto& [name, rail] : stream.all_rails) all_bytes += rail.received_bytes;
  const auto share = [&](double seconds) {
    return stream.per_second(seconds * ratio(own_bytes, all_bytes), seconds);
  };
  const auto wanted = [](const CoreReport& it) { return it.busy_seconds + it.starved_seconds; };
  const CoreReport& core = *std::ranges::max_element(cores, {}, wanted);
  if (share(wanted(core)) < kFullCore) return std::nullopt;
  // On a busy host a core waits for a CPU after every packet, but that delays all rails alike.
  const auto [quickest, slowest] =
      std::ranges::minmax(stream.rails, {}, &RankRail::round_trip_seconds);
  const bool has_slow_rail =
      slowest.round_trip_seconds >=
      std::max(kQueueStandsOut * quickest.round_trip_seconds, kLongQueueSeconds);
  if (has_slow_rail && share(core.busy_seconds) < kFullCore / 2) return std::nullopt;
  return Finding{
      .cause = Cause::box_cores,
      .summary = "the box's cores are full",
      .evidence = {fmt::format("the busiest of {} was at work for {} of the time that the job was "
                               "sending, and waited for a CPU for {}",
                               cores.size(), percent_text(share(core.busy_seconds)),
                               percent_text(share(core.starved_seconds))),
                   "give it more dataplane.cores, with nothing else on them, or a larger MTU"}};
}

}  // namespace sumbox::rule
