#include "report/top.hpp"

#include <algorithm>

#include "report/growth.hpp"

namespace sumbox {
namespace {

Rate rate_over(double bytes, double seconds) {
  return {static_cast<uint64_t>(ratio(8 * bytes, seconds))};
}

double share_of(double part, double whole) { return std::min(ratio(part, whole), 1.0); }

std::optional<double> load_of(Rate received, Rate sent, Rate rate) {
  if (rate.is_unlimited()) return std::nullopt;
  return ratio(std::max(received, sent).bits_per_second, rate.bits_per_second);
}

std::vector<TopJob> top_jobs(const Report& grown) {
  const double seconds = grown.status.uptime_seconds;
  std::map<std::pair<std::string, std::string>, std::pair<TopJob, RailTotals>> by_name;
  for (const JobReport& group : grown.jobs) {
    if (group.state == "ending") continue;
    auto& [job, rails] = by_name[{group.tenant, group.job}];
    ++job.groups;
    job.ranks = std::max(job.ranks, group.size);
    job.streaming = std::max(job.streaming, share_of(group.streaming_seconds, seconds));
    job.waiting = std::max(job.waiting, share_of(late_seconds_of(group), seconds));
    add_rails(group, rails);
  }
  std::vector<TopJob> jobs;
  for (const auto& [name, found] : by_name) {
    TopJob& job = jobs.emplace_back(found.first);
    std::tie(job.tenant, job.job) = name;
    RailReport total;
    for (const auto& [rail_name, rail] : found.second) {
      add_counters(total, rail);
      job.loss = std::max(job.loss, loss_of(rail));
    }
    job.received = rate_over(total.received_bytes, seconds);
    job.sent = rate_over(total.sent_bytes, seconds);
  }
  std::ranges::stable_sort(jobs, std::greater(), &TopJob::received);
  return jobs;
}

TopPort top_port(const PortReport& port, double seconds) {
  const Rate received = rate_over(received_on_link(port), seconds);
  const Rate sent = rate_over(sent_on_link(port), seconds);
  uint64_t drops = 0;
  for (const auto& [cause, count] : port.drops) drops += cause.starts_with("other_") ? 0 : count;
  const std::optional<double> load = load_of(received, sent, port.rate);
  return {port.name, port.link_up, port.ranks, received, sent, port.rate, load, drops};
}

TopRail top_rail(const RailName& name, const RailReport& rail, double seconds) {
  const Rate received = rate_over(rail.received_bytes, seconds);
  const Rate sent = rate_over(rail.sent_bytes, seconds);
  return {.host = name.host,
          .nic = name.nic,
          .address = name.address,
          .port = name.port,
          .up = rail.up,
          .received = received,
          .sent = sent,
          .rate = rail.rate,
          .load = load_of(received, sent, rail.rate),
          .loss = loss_of(rail),
          .round_trip_seconds = rail.round_trip_seconds,
          .queue_seconds = rail.queue_seconds};
}

}  // namespace

TopReport top_between(const Report& before, const Report& after) {
  const Report grown = growth(before, after);
  const StatusReport& status = after.status;
  TopReport top{grown.status.uptime_seconds, status.uptime_seconds, status.listen,
                status.memory_bytes, status.memory_reserved_bytes};
  for (const TenantReport& tenant : grown.tenants) {
    top.tenants.push_back({tenant.name, tenant.jobs.size(), tenant.weight, tenant.min, tenant.max,
                           tenant.allocated, tenant.achieved});
  }
  top.jobs = top_jobs(grown);
  for (const PortReport& port : grown.ports) top.ports.push_back(top_port(port, top.seconds));
  RailTotals rails;
  for (const JobReport& group : grown.jobs) add_rails(group, rails);
  for (const auto& [name, rail] : rails) top.rails.push_back(top_rail(name, rail, top.seconds));
  for (const CoreReport& core : grown.status.cores)
    top.cores.push_back({core.cpu, core.lanes, share_of(core.busy_seconds, top.seconds)});
  return top;
}

}  // namespace sumbox
