#include <fmt/core.h>

#include <algorithm>

#include "protocol/chunk.hpp"
#include "report/why/bottleneck.hpp"

namespace sumbox::rule {
namespace {

constexpr uint64_t kFewestLosses = 5;

std::string loss_text(const RankRail& rail) {
  return fmt::format("{} lost {} of its packets: {} on their way to port {}, and {} from it",
                     rail.name(), percent_text(loss_of(rail)), rail.lost_contributions, rail.port,
                     rail.resent_results);
}

}  // namespace

std::optional<Finding> loss_above(const StreamEvidence& stream, double share) {
  const auto loss = [](const RankRail& rail) {
    return rail.lost_contributions + rail.resent_results < kFewestLosses ? 0 : loss_of(rail);
  };
  const RankRail& worst = *std::ranges::max_element(stream.rails, {}, loss);
  if (loss(worst) < share) return std::nullopt;
  Finding found = worst.blamed(
      Cause::loss, fmt::format("the rail at {} loses packets", worst.name()), loss_text(worst));
  const auto count = std::ranges::count_if(
      stream.rails, [&](const RankRail& rail) { return loss(rail) >= loss(worst) / 2; });
  if (count > 1) {
    found.evidence.push_back(fmt::format("{} of the job's {} rails lose half as much or more",
                                         count, stream.rails.size()));
  }
  for (const PortReport& port : stream.box.ports) {
    const auto overflow = port.drops.find("receive_overflow");
    if (port.name != worst.port || overflow == port.drops.end() || overflow->second == 0) continue;
    found.evidence.push_back(fmt::format("port {} dropped {} that the box's cores took too late",
                                         port.name, overflow->second));
  }
  return found;
}

// A link that is slower than it is said to be shows only by the queue in front of it.
std::optional<Finding> standing_queue(const StreamEvidence& stream) {
  std::vector<RankRail> rails = stream.rails;
  for (RankRail& rail : rails) rail.queue_seconds = stream.queue_on(rail);
  std::ranges::sort(rails, {}, &RankRail::queue_seconds);
  const RankRail& worst = rails.back();
  if (worst.queue_seconds < kLongQueueSeconds) return std::nullopt;
  std::vector<RankRail> queued;
  std::ranges::copy_if(rails, std::back_inserter(queued), [&](const RankRail& rail) {
    return rail.queue_seconds * kQueueStandsOut >= worst.queue_seconds;
  });
  const std::string evidence =
      fmt::format("a queue of up to {} stands on {} of the job's {} rails",
                  delay_text(worst.queue_seconds), queued.size(), rails.size());
  const auto is_on_its_port = [&](const RankRail& rail) { return rail.port == worst.port; };
  const bool spans_hosts = std::ranges::any_of(
      queued, [&](const RankRail& rail) { return rail.rank->host != worst.rank->host; });

  if (queued.size() == rails.size()) {
    return Finding{
        .cause = Cause::network,
        .summary =
            "the workers' links, or the ports', are slower than the box is told, "
            "or the workers' CPUs are full",
        .evidence = {evidence, "give the real rates in the topology's ports and servers"}};
  }
  if (spans_hosts && std::ranges::all_of(queued, is_on_its_port) &&
      std::ssize(queued) == std::ranges::count_if(rails, is_on_its_port)) {
    return Finding{.cause = Cause::box_port,
                   .summary = fmt::format("box port {} is slower than the box is told", worst.port),
                   .evidence = {evidence + ": all of those on that port, and no other"},
                   .port = worst.port};
  }
  Finding found = worst.blamed(
      Cause::worker_link, fmt::format("the link at {} is full, or that host's CPU", worst.name()),
      evidence);
  found.evidence.push_back(fmt::format(
      "that link carried {}, and the others waited for that rank for {} of the time",
      speed_text(stream.bytes_per_second_on({worst.rank->host, worst.nic, worst.address})),
      percent_text(ratio(worst.rank->waited_for_seconds, stream.seconds()))));
  return found;
}

std::optional<Finding> full_flight(const StreamEvidence& stream) {
  const double round_trip =
      std::ranges::max(stream.rails, {}, &RankRail::round_trip_seconds).round_trip_seconds;
  const double in_flight =
      stream.group.chunks / stream.streaming_seconds * round_trip;  // by Little's law
  const uint32_t most = Shape{.window = stream.group.window}.max_in_flight();
  if (in_flight < kFull * most) {
    if (in_flight < kFull * stream.group.in_flight_limit || round_trip < kLongQueueSeconds) {
      return std::nullopt;
    }
    return Finding{.cause = Cause::network,
                   .summary = "the way to the box is long, or slower than the box is told",
                   .evidence = {fmt::format("a round trip takes {}, with all in flight that may be",
                                            delay_text(round_trip))}};
  }
  return Finding{
      .cause = Cause::window,
      .summary = "the group's window is too narrow for its round trip",
      .evidence = {
          fmt::format("its window of {} lets {} be in flight, and a round trip takes {}",
                      stream.group.window,
                      size_to_string(uint64_t{most} * stream.group.chunk_bytes),
                      delay_text(round_trip)),
          "windows grow with dataplane.memory and the tenant's max_memory, up to a limit"}};
}

}  // namespace sumbox::rule
