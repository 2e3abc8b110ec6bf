#include "report/why/stream_evidence.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace sumbox {

double fullness(double bytes_per_second, Rate rate) {
  return rate.is_unlimited() ? 0 : ratio(8 * bytes_per_second, rate.bits_per_second);
}

std::string speed_text(double bytes_per_second) {
  return to_string(Rate{static_cast<uint64_t>(8 * bytes_per_second)});
}

std::string RankRail::name() const { return fmt::format("{} of {}", nic, rank_name(*rank)); }

Finding RankRail::blamed(Cause cause, std::string summary, std::string evidence) const {
  return {cause, 0, std::move(summary), {std::move(evidence)}, rank->rank, rank->host, nic, port};
}

StreamEvidence::StreamEvidence(const Evidence& evidence, double seconds)
    : Evidence(evidence), streaming_seconds(seconds) {
  for (const RankReport& rank : group.ranks) {
    for (const RailReport& rail : rank.rails) {
      if (rail.received_packets > 0) rails.push_back({rail, &rank});
    }
  }
  for (const JobReport& each : box.jobs) {
    add_rails(each, all_rails);
    if (is_own(each)) add_rails(each, own_rails);
  }
}

double StreamEvidence::queue_on(const RankRail& rail) const {
  const double quickest =
      std::ranges::min(rails, {}, &RankRail::round_trip_seconds).round_trip_seconds;
  return std::max(rail.queue_seconds, rail.round_trip_seconds - quickest);
}

double StreamEvidence::per_second(double own, double all) const {
  return own / streaming_seconds + ratio(all - own, box.status.uptime_seconds);
}

double StreamEvidence::bytes_per_second_on(const RailName& link) const {
  const auto sum = [&](const RailTotals& totals, uint64_t RailReport::*bytes) {
    double total = 0;
    for (auto rail = totals.lower_bound(link); rail != totals.end(); ++rail) {
      const RailName& name = rail->first;
      if (RailName{name.host, name.nic, name.address} != link) break;
      total += rail->second.*bytes;
    }
    return total;
  };
  const auto way = [&](auto bytes) {
    return per_second(sum(own_rails, bytes), sum(all_rails, bytes));
  };
  return std::max(way(&RailReport::received_bytes), way(&RailReport::sent_bytes));
}

}  // namespace sumbox
