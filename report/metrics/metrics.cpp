#include "report/metrics/metrics.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <functional>

#include "base/text.hpp"
#include "report/growth.hpp"
#include "report/metrics/exposition.hpp"

namespace sumbox {
namespace {

// No value, and so no series, for an unlimited rate.
std::optional<double> in_bytes(Rate rate) {
  return rate.is_unlimited() ? std::nullopt : std::optional(rate.bits_per_second / 8.0);
}

// Writes metrics that have a series for each item of a list.
template <class Item>
struct SeriesFor {
  Exposition& out;
  const std::vector<Item>& items;
  std::function<Exposition::Labels(const Item&)> labels;

  // `field` is a member or a function, and gives a number or a Rate.
  template <class Field>
  void metric(std::string_view name, std::string_view help, Field field) const {
    out.metric(name, help);
    for (const Item& item : items) {
      const auto value = std::invoke(field, item);
      if constexpr (std::same_as<decltype(value), const Rate>) {
        if (const auto bytes = in_bytes(value)) out.add(*bytes, labels(item));
      } else {
        out.add(value, labels(item));
      }
    }
  }

  void metric_by(const char* label, std::string_view name, std::string_view help,
                 std::map<std::string, uint64_t> Item::*counts) const {
    out.metric(name, help);
    for (const Item& item : items) {
      for (const auto& [key, count] : item.*counts) {
        Exposition::Labels all = labels(item);
        all.emplace_back(label, key);
        out.add(count, all);
      }
    }
  }
};

void write_status(Exposition& out, const StatusReport& status) {
  out.metric("build_info", "The version of sumboxd, and its reduce engine.")
      .add(1, {{"version", status.version}, {"engine", status.engine}});
  out.metric("draining", "1 while the box refuses new jobs.").add(status.draining);
  out.metric("connections", "Open control connections.").add(status.connections);
  out.metric("groups", "Groups of ranks.").add(status.groups);
  out.metric("memory_bytes", "Packet memory for groups.").add(status.memory_bytes);
  out.metric("memory_reserved_bytes", "Packet memory that groups have reserved.")
      .add(status.memory_reserved_bytes);
  out.metric("buffers", "Packet buffers in all.").add(status.buffers);
  out.metric("buffers_in_use", "Packet buffers that hold a packet.").add(status.buffers_in_use);
  for (const auto& [name, count] : status.counters) {
    out.metric(name + "_total", fmt::format("The counter {} of sumboxctl status.", name))
        .add(count);
  }
  out.metric("dropped_packets_total", "Packets that the lanes dropped.");
  for (const auto& [cause, count] : status.drops) out.add(count, {{"cause", cause}});

  const SeriesFor<CoreReport> cores{
      out, status.cores, [&](const CoreReport& core) -> Exposition::Labels {
        return {{"core", std::to_string(&core - status.cores.data())},
                {"cpu", core.cpu ? std::to_string(*core.cpu) : "any"}};
      }};
  cores.metric("core_busy_seconds_total", "Time spent on packets.", &CoreReport::busy_seconds);
  cores.metric("core_lanes", "Lanes that the core serves.",
               [](const CoreReport& core) { return core.lanes.size(); });
}

void write_engines(Exposition& out, const StatusReport& status) {
  out.metric("fold_capacity_bytes_per_second", "The input that all engines can fold together.")
      .add(status.engine_bytes_per_second);
  const SeriesFor<EngineReport> engines{out, status.engines, [](const EngineReport& engine) {
                                          return Exposition::Labels{{"engine", engine.name}};
                                        }};
  engines.metric("engine_up", "1 unless the engine has failed.",
                 [](const EngineReport& engine) { return !engine.fault; });
  engines.metric("engine_folded_bytes_total", "Input that it has folded.", &EngineReport::bytes);
  engines.metric("engine_batches_total", "Batches that it has folded.", &EngineReport::batches);
}

void write_ports(Exposition& out, const std::vector<PortReport>& list) {
  const SeriesFor<PortReport> ports{out, list, [](const PortReport& port) {
                                      return Exposition::Labels{{"port", port.name}};
                                    }};
  ports.metric("port_up", "1 while the link is up.", &PortReport::link_up);
  ports.metric("port_speed_bytes_per_second", "The link's rate.", &PortReport::rate);
  ports.metric("port_ranks", "Ranks that use the port.", &PortReport::ranks);
  ports.metric("port_received_packets_total", "Packets in.", &PortReport::received_packets);
  ports.metric("port_sent_packets_total", "Packets out.", &PortReport::sent_packets);
  ports.metric("port_received_bytes_total", "Bytes in, as on the link.", received_on_link);
  ports.metric("port_sent_bytes_total", "Bytes out, as on the link.", sent_on_link);
  ports.metric_by("cause", "port_dropped_packets_total", "Packets dropped.", &PortReport::drops);
  ports.metric_by("outcome", "port_xdp_frames_total", "Frames that the XDP program saw.",
                  &PortReport::xdp);
}

void write_tenants(Exposition& out, const std::vector<TenantReport>& list) {
  const SeriesFor<TenantReport> tenants{out, list, [](const TenantReport& tenant) {
                                          return Exposition::Labels{{"tenant", tenant.name}};
                                        }};
  tenants.metric("tenant_weight", "The tenant's weight.", &TenantReport::weight);
  tenants.metric("tenant_min_bytes_per_second", "Its guaranteed rate.", &TenantReport::min);
  tenants.metric("tenant_max_bytes_per_second", "Its ceiling.", &TenantReport::max);
  tenants.metric("tenant_allocated_bytes_per_second", "What it may have now.",
                 &TenantReport::allocated);
  tenants.metric("tenant_achieved_bytes_per_second", "What it has had lately.",
                 &TenantReport::achieved);
}

struct JobSeries : Metrics::JobCounters {
  Metrics::JobName name;
  double age_seconds = 0;
  uint64_t groups = 0;
  uint64_t ranks = 0;
  uint64_t memory_bytes = 0;
  uint64_t rails_down = 0;
  double waiting_seconds = 0;
};

// Names that print alike must share their series: Prometheus refuses a repeated one.
Metrics::JobName labels_of(const std::string& tenant, const std::string& job) {
  return {printable(tenant), printable(job)};
}

// Each job, oldest first, with counters of what has grown. Its groups wait side by side, so times
// are the longest and not the sum.
std::vector<JobSeries> jobs_of(const Report& now, const Report& grown) {
  std::map<Metrics::JobName, JobSeries> jobs;
  std::map<uint32_t, JobSeries*> by_group;
  for (size_t i = 0; i < grown.jobs.size(); ++i) {
    const JobReport& group = grown.jobs[i];
    const Metrics::JobName name = labels_of(group.tenant, group.job);
    JobSeries& job = *(by_group[group.group] = &jobs[name]);
    job.name = name;
    job.age_seconds = std::max(job.age_seconds, now.jobs[i].age_seconds);
    ++job.groups;
    job.ranks = std::max<uint64_t>(job.ranks, group.size);
    job.memory_bytes += group.memory_bytes;
    if (!group.late_ranks.empty()) {
      job.waiting_seconds = std::max(job.waiting_seconds, group.late_seconds);
    }
    job.received_bytes += group.received_bytes;
    job.lost_contributions += group.lost_contributions;
    job.resent_results += group.resent_results;
    double late_seconds = 0;
    for (const RankReport& rank : group.ranks) {
      late_seconds += rank.late_start_seconds;
      for (const RailReport& rail : rank.rails) {
        job.received_packets += rail.received_packets;
        job.rails_down += rail.up ? 0 : 1;
      }
    }
    job.late_seconds = std::max(job.late_seconds, late_seconds);
  }
  for (const RateReport& rate : grown.rates) {
    double& limited_seconds = by_group.at(rate.group)->limited_seconds;
    limited_seconds = std::max(limited_seconds, rate.limited_seconds);
  }
  std::vector<JobSeries> list;
  list.reserve(jobs.size());
  for (auto& [name, job] : jobs) list.push_back(std::move(job));
  std::ranges::stable_sort(list, std::greater(), &JobSeries::age_seconds);
  return list;
}

void add_earlier(Metrics::JobCounters& job, const Metrics::JobCounters& earlier) {
  job.received_bytes += earlier.received_bytes;
  job.received_packets += earlier.received_packets;
  job.lost_contributions += earlier.lost_contributions;
  job.resent_results += earlier.resent_results;
  job.late_seconds += earlier.late_seconds;
  job.limited_seconds += earlier.limited_seconds;
}

void write_jobs(Exposition& out, const std::vector<JobSeries>& list) {
  const SeriesFor<JobSeries> jobs{
      out, list, [](const JobSeries& job) -> Exposition::Labels {
        return {{"tenant", job.name.first}, {"job_name", job.name.second}};
      }};
  jobs.metric("job_groups", "The job's groups.", &JobSeries::groups);
  jobs.metric("job_ranks", "The ranks of its largest group.", &JobSeries::ranks);
  jobs.metric("job_memory_bytes", "Its packet memory.", &JobSeries::memory_bytes);
  jobs.metric("job_rails_down", "Its ranks' rails that are down.", &JobSeries::rails_down);
  jobs.metric("job_waiting_seconds", "For how long it has been waiting for a rank.",
              &JobSeries::waiting_seconds);
  jobs.metric("job_received_bytes_total", "Bytes from its ranks, as on the link.",
              &JobSeries::received_bytes);
  jobs.metric("job_received_packets_total", "Packets from its ranks.",
              &JobSeries::received_packets);
  jobs.metric("job_lost_contributions_total", "Packets lost on their way in.",
              &JobSeries::lost_contributions);
  jobs.metric("job_resent_results_total", "Results sent again.", &JobSeries::resent_results);
  jobs.metric("job_late_seconds_total", "Time that collectives waited for a rank to begin.",
              &JobSeries::late_seconds);
  jobs.metric("job_limited_seconds_total", "Time at 90% or more of its allocated rate.",
              &JobSeries::limited_seconds);
}

}  // namespace

std::string Metrics::render(Report report) {
  const std::vector<JobSeries> all = jobs_of(report, growth(previous_, report));
  std::vector<JobSeries> listed;
  std::map<std::string, size_t> jobs_of_tenant;
  std::map<JobName, JobCounters> counters;
  for (const JobSeries& job : all) {
    if (listed.size() == kMaxJobs) break;
    if (++jobs_of_tenant[job.name.first] > kMaxJobsOfATenant) continue;
    add_earlier(listed.emplace_back(job), counters_[job.name]);
    counters[job.name] = static_cast<const JobCounters&>(listed.back());
  }

  Exposition out;
  out.metric("start_time_seconds", "When sumboxd started, since 1970.").add(start_unix_seconds_);
  write_status(out, report.status);
  write_engines(out, report.status);
  write_ports(out, report.ports);
  write_tenants(out, report.tenants);
  out.metric("policy_warnings", "Warnings that sumboxctl rates shows.")
      .add(report.policy_warnings.size());
  out.metric("unlisted_jobs", "Jobs beyond those that have series.")
      .add(all.size() - listed.size());
  write_jobs(out, listed);
  counters_ = std::move(counters);
  previous_ = std::move(report);
  return out.take();
}

}  // namespace sumbox
