#include "report/why/stream.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "protocol/chunk.hpp"

namespace sumbox {
namespace {

constexpr double kFull = 0.85;
constexpr double kFullCore = 0.75;  // its busy time leaves out waking
constexpr double kHeavyLoss = 0.02;
constexpr double kLightLoss = 0.005;
constexpr uint64_t kFewestLosses = 5;
constexpr double kLongQueueSeconds = 0.001;
constexpr double kQueueStandsOut = 4;          // times that of the median rail
constexpr double kTimedChunkSeconds = 300e-6;  // from here on, a rank sleeps before each chunk
constexpr double kLatestWakeUpSeconds = 0.05;
constexpr double kChunksInAQueue = 4;

double fullness(double bytes_per_second, Rate rate) {
  return rate.is_unlimited() ? 0 : ratio(8 * bytes_per_second, rate.bits_per_second);
}

std::string speed_text(double bytes_per_second) {
  return to_string(Rate{static_cast<uint64_t>(8 * bytes_per_second)});
}

std::string carried_text(double bytes_per_second, Rate rate) {
  return fmt::format("it carried {} of its {} while the job was sending",
                     speed_text(bytes_per_second), to_string(rate));
}

}  // namespace

std::string StreamAnalysis::RankRail::name() const {
  return fmt::format("{} of {}", nic, rank_name(*rank));
}

std::string StreamAnalysis::RankRail::loss_text() const {
  return fmt::format("{} lost {} of its packets: {} on their way to port {}, and {} from it",
                     name(), percent_text(loss_of(*this)), lost_contributions, port,
                     resent_results);
}

Finding StreamAnalysis::RankRail::blamed(Cause cause, std::string summary,
                                         std::string evidence) const {
  return {cause, std::move(summary), {std::move(evidence)}, 0, rank->rank, rank->host, nic, port};
}

StreamAnalysis::StreamAnalysis(const Evidence& evidence, double seconds)
    : evidence_(evidence), group_(evidence.group), seconds_(seconds) {
  for (const RankReport& rank : group_.ranks) {
    for (const RailReport& rail : rank.rails) {
      if (rail.received_packets > 0) rails_.push_back({rail, &rank});
    }
  }
  for (const JobReport& group : evidence.box.jobs) {
    add_rails(group, all_);
    if (evidence.is_own(group)) add_rails(group, own_);
  }
}

Finding StreamAnalysis::bottleneck() const {
  if (rails_.empty()) return {.summary = "no rank sent anything of the collective under way"};
  Finding finding = by_surest_sign();
  if (const auto loss = loss_above(kLightLoss); loss && finding.cause != Cause::loss) {
    finding.evidence.push_back("besides, " + loss->evidence.front());
  }
  const auto down = std::ranges::find_if(own_, [](const auto& rail) { return !rail.second.up; });
  if (down != own_.end()) {
    finding.evidence.push_back(fmt::format("besides, the rail from {} of {} to port {} is down",
                                           down->first.nic, down->first.host, down->first.port));
  }
  return finding;
}

Finding StreamAnalysis::by_surest_sign() const {
  if (auto found = at_its_allocation()) return *found;
  if (auto found = full_link()) return *found;
  if (auto found = full_port()) return *found;
  if (auto found = paced_chunk_by_chunk()) return *found;
  if (auto found = loss_above(kHeavyLoss)) return *found;
  if (auto found = full_core()) return *found;
  if (auto found = standing_queue()) return *found;
  if (auto found = loss_above(kLightLoss)) return *found;
  if (auto found = full_flight()) return *found;
  return slow_ranks();
}

double StreamAnalysis::queue_on(const RankRail& rail) const {
  const double quickest =
      std::ranges::min(rails_, {}, &RankRail::round_trip_seconds).round_trip_seconds;
  return std::max(rail.queue_seconds, rail.round_trip_seconds - quickest);
}

double StreamAnalysis::per_second(double own, double all) const {
  return own / seconds_ + ratio(all - own, evidence_.box.status.uptime_seconds);
}

double StreamAnalysis::bytes_per_second_on(const RailName& link) const {
  const auto sum = [&](const RailTotals& totals, uint64_t RailReport::*bytes) {
    double total = 0;
    for (auto rail = totals.lower_bound(link); rail != totals.end(); ++rail) {
      const RailName& name = rail->first;
      if (RailName{name.host, name.nic, name.address} != link) break;
      total += rail->second.*bytes;
    }
    return total;
  };
  const auto way = [&](auto bytes) { return per_second(sum(own_, bytes), sum(all_, bytes)); };
  return std::max(way(&RailReport::received_bytes), way(&RailReport::sent_bytes));
}

std::optional<Finding> StreamAnalysis::at_its_allocation() const {
  const RateReport& rate = evidence_.rate;
  const double speed = rate.charged_bytes / seconds_;
  const bool was_limited = std::max(rate.limited_seconds, rate.held_seconds) >= seconds_ / 2 ||
                           fullness(speed, rate.allocated) >= kFull;
  if (!was_limited || rate.bound == Bound::nothing) return std::nullopt;
  return its_allocation();
}

// At a low allocation a rank sleeps before each chunk, and may not make up for waking late. So on a
// busy host the job stays well below its allocation, and its ranks, rails and cores all look slow.
// Yet without the allocation, one wake-up would serve a whole window.
std::optional<Finding> StreamAnalysis::paced_chunk_by_chunk() const {
  const RateReport& rate = evidence_.rate;
  if (rate.bound == Bound::nothing) return std::nullopt;
  const double taken = ratio(seconds_, group_.chunks);
  const double allowed = taken * fullness(rate.charged_bytes / seconds_, rate.allocated);
  // Results that were sent again prove nothing: a rank that wakes late asks for those too.
  const auto is_at_fault = [&](const RankRail& rail) {
    return queue_on(rail) >= kChunksInAQueue * taken ||
           ratio(rail.lost_contributions, rail.received_packets) >= kHeavyLoss;
  };
  const auto is_at_work = [&](const CoreReport& core) {
    return core.busy_seconds >= kFullCore * evidence_.box.status.uptime_seconds;
  };
  if (allowed < kTimedChunkSeconds || taken - allowed > kLatestWakeUpSeconds ||
      std::ranges::any_of(rails_, is_at_fault) ||
      std::ranges::any_of(evidence_.box.status.cores, is_at_work)) {
    return std::nullopt;
  }
  Finding found = its_allocation();
  found.evidence.push_back(
      fmt::format("at that rate a rank sleeps for {} before each chunk, and a chunk took {}: a "
                  "busy host wakes late",
                  delay_text(allowed), delay_text(taken)));
  return found;
}

Finding StreamAnalysis::its_allocation() const {
  const RateReport& rate = evidence_.rate;
  const double speed = rate.charged_bytes / seconds_;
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
  const auto tenant = std::ranges::find(evidence_.box.tenants, rate.tenant, &TenantReport::name);
  if (tenant != evidence_.box.tenants.end()) {
    found.evidence.push_back(fmt::format("the tenant has weight {:g}, min {} and max {}",
                                         tenant->weight, to_string(tenant->min),
                                         to_string(tenant->max)));
  }
  return found;
}

std::optional<Finding> StreamAnalysis::full_link() const {
  const auto speed = [&](const RankRail& rail) {
    return bytes_per_second_on({rail.rank->host, rail.nic, rail.address});
  };
  const auto full = [&](const RankRail& rail) { return fullness(speed(rail), rail.rate); };
  const RankRail& rail = *std::ranges::max_element(rails_, {}, full);
  if (full(rail) < kFull) return std::nullopt;
  Finding found =
      rail.blamed(Cause::worker_link, fmt::format("the link at {} is full", rail.name()),
                  carried_text(speed(rail), rail.rate));
  const auto count =
      std::ranges::count_if(rails_, [&](const RankRail& it) { return full(it) >= kFull; });
  if (count > 1) {
    found.evidence.push_back(
        fmt::format("{} of the job's {} rails are full", count, rails_.size()));
  }
  return found;
}

std::optional<Finding> StreamAnalysis::full_port() const {
  for (const PortReport& port : evidence_.box.ports) {
    double own = 0;
    for (const auto& [name, rail] : own_) own += name.port == port.name ? rail.received_bytes : 0;
    if (own == 0) continue;
    // A port does not count what it sends by job, so the job's part is taken to be as coming in.
    const double all = std::max(received_on_link(port), sent_on_link(port));
    const double speed = per_second(all * std::min(ratio(own, received_on_link(port)), 1.0), all);
    if (fullness(speed, port.rate) < kFull) continue;
    return Finding{.cause = Cause::box_port,
                   .summary = fmt::format("box port {} is full", port.name),
                   .evidence = {carried_text(speed, port.rate)},
                   .port = port.name};
  }
  return std::nullopt;
}

std::optional<Finding> StreamAnalysis::full_core() const {
  const std::vector<CoreReport>& cores = evidence_.box.status.cores;
  if (cores.empty()) return std::nullopt;
  double own_bytes = 0;
  double all_bytes = 0;
  for (const auto& [name, rail] : own_) own_bytes += rail.received_bytes;
  for (const auto& [name, rail] : all_) all_bytes += rail.received_bytes;
  const auto share = [&](double seconds) {
    return per_second(seconds * ratio(own_bytes, all_bytes), seconds);
  };
  const auto wanted = [](const CoreReport& it) { return it.busy_seconds + it.starved_seconds; };
  const CoreReport& core = *std::ranges::max_element(cores, {}, wanted);
  if (share(wanted(core)) < kFullCore) return std::nullopt;
  // On a busy host a core waits for a CPU after every packet, but that delays all rails alike.
  const auto [quickest, slowest] = std::ranges::minmax(rails_, {}, &RankRail::round_trip_seconds);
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

std::optional<Finding> StreamAnalysis::loss_above(double share) const {
  const auto loss = [](const RankRail& rail) {
    return rail.lost_contributions + rail.resent_results < kFewestLosses ? 0 : loss_of(rail);
  };
  const RankRail& worst = *std::ranges::max_element(rails_, {}, loss);
  if (loss(worst) < share) return std::nullopt;
  Finding found = worst.blamed(
      Cause::loss, fmt::format("the rail at {} loses packets", worst.name()), worst.loss_text());
  const auto count = std::ranges::count_if(
      rails_, [&](const RankRail& rail) { return loss(rail) >= loss(worst) / 2; });
  if (count > 1) {
    found.evidence.push_back(
        fmt::format("{} of the job's {} rails lose half as much or more", count, rails_.size()));
  }
  for (const PortReport& port : evidence_.box.ports) {
    const auto overflow = port.drops.find("receive_overflow");
    if (port.name != worst.port || overflow == port.drops.end() || overflow->second == 0) continue;
    found.evidence.push_back(fmt::format("port {} dropped {} that the box's cores took too late",
                                         port.name, overflow->second));
  }
  return found;
}

// A link that is slower than it is said to be shows only by the queue in front of it.
std::optional<Finding> StreamAnalysis::standing_queue() const {
  std::vector<RankRail> rails = rails_;
  for (RankRail& rail : rails) rail.queue_seconds = queue_on(rail);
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
  found.evidence.push_back(
      fmt::format("that link carried {}, and the others waited for that rank for {} of the time",
                  speed_text(bytes_per_second_on({worst.rank->host, worst.nic, worst.address})),
                  percent_text(ratio(worst.rank->waited_for_seconds, evidence_.seconds()))));
  return found;
}

std::optional<Finding> StreamAnalysis::full_flight() const {
  const double round_trip =
      std::ranges::max(rails_, {}, &RankRail::round_trip_seconds).round_trip_seconds;
  const double in_flight = group_.chunks / seconds_ * round_trip;  // by Little's law
  const uint32_t most = Shape{.window = group_.window}.max_in_flight();
  if (in_flight < kFull * most) {
    if (in_flight < kFull * group_.in_flight_limit || round_trip < kLongQueueSeconds) {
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
                      group_.window, size_to_string(uint64_t{most} * group_.chunk_bytes),
                      delay_text(round_trip)),
          "windows grow with dataplane.memory and the tenant's max_memory, up to a limit"}};
}

Finding StreamAnalysis::slow_ranks() const {
  const auto waited = [](const RankReport& rank) {
    return rank.waited_for_seconds - rank.late_start_seconds;
  };
  const RankReport& last = *std::ranges::max_element(group_.ranks, {}, waited);
  const std::string speed = fmt::format("no link, port or core was full, at {} from each rank",
                                        speed_text(group_.received_bytes / seconds_ / group_.size));
  if (waited(last) < 0.75 * seconds_) {
    return {.summary = "the ranks hand over their data no faster", .evidence = {speed}};
  }
  return {.cause = Cause::late_rank,
          .summary = fmt::format("{} falls behind within its collectives", rank_name(last)),
          .evidence = {fmt::format("the others waited for it for {} of the time",
                                   percent_text(ratio(waited(last), evidence_.seconds()))),
                       speed},
          .rank = last.rank,
          .host = last.host};
}

}  // namespace sumbox
