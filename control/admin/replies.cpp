#include "control/admin/replies.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "control/admin/admin.hpp"
#include "report/growth.hpp"

namespace sumbox {
namespace {

Json text_or_null(const std::string& text) { return text.empty() ? Json() : Json(text); }

// What passed in each direction of something that may have a rate.
void put_traffic(Json& json, double in_bytes, double out_bytes, double seconds,
                 std::optional<Rate> rate = std::nullopt) {
  const auto bits = [&](double bytes) { return static_cast<uint64_t>(ratio(8 * bytes, seconds)); };
  json["received_bits_per_second"] = bits(in_bytes);
  json["sent_bits_per_second"] = bits(out_bytes);
  if (!rate) return;
  json["rate_bits_per_second"] = bits_or_null(*rate);
  json["load"] = rate->is_unlimited()
                     ? Json()
                     : Json(ratio(bits(std::max(in_bytes, out_bytes)), rate->bits_per_second));
}

Json tenant_loads(const Report& grown) {
  Json list = Json::array();
  for (const TenantReport& tenant : grown.tenants) {
    Json& json = list.emplace_back();
    json["name"] = tenant.name;
    json["jobs"] = tenant.jobs.size();
    json["weight"] = tenant.weight;
    json["min_bits_per_second"] = bits_or_null(tenant.min);
    json["max_bits_per_second"] = bits_or_null(tenant.max);
    json["allocated_bits_per_second"] = bits_or_null(tenant.allocated);
    json["achieved_bits_per_second"] = bits_or_null(tenant.achieved);
  }
  return list;
}

struct JobLoad {
  std::string tenant;
  std::string job;
  uint32_t groups = 0;
  uint32_t ranks = 0;
  double streaming_seconds = 0;
  double late_seconds = 0;
  RailTotals rails;

  double sum(uint64_t RailReport::*count) const {
    double total = 0;
    for (const auto& [name, rail] : rails) total += rail.*count;
    return total;
  }
};

// The busiest first.
Json job_loads(const Report& grown) {
  std::map<std::pair<std::string, std::string>, JobLoad> by_name;
  for (const JobReport& group : grown.jobs) {
    if (group.state == "ending") continue;
    JobLoad& job = by_name.try_emplace({group.tenant, group.job}, JobLoad{group.tenant, group.job})
                       .first->second;
    ++job.groups;
    job.ranks = std::max(job.ranks, group.size);
    job.streaming_seconds = std::max(job.streaming_seconds, group.streaming_seconds);
    job.late_seconds = std::max(job.late_seconds, late_seconds_of(group));
    add_rails(group, job.rails);
  }
  std::multimap<double, const JobLoad*, std::greater<>> by_traffic;
  for (const auto& [name, job] : by_name) {
    by_traffic.emplace(job.sum(&RailReport::received_bytes), &job);
  }

  const double seconds = grown.status.uptime_seconds;
  Json list = Json::array();
  for (const auto& [received, job] : by_traffic) {
    double loss = 0;
    for (const auto& [name, rail] : job->rails) loss = std::max(loss, loss_of(rail));
    Json& json = list.emplace_back();
    json["tenant"] = job->tenant;
    json["job"] = job->job;
    json["groups"] = job->groups;
    json["ranks"] = job->ranks;
    put_traffic(json, received, job->sum(&RailReport::sent_bytes), seconds);
    json["streaming"] = std::min(ratio(job->streaming_seconds, seconds), 1.0);
    json["waiting"] = std::min(ratio(job->late_seconds, seconds), 1.0);
    json["loss"] = loss;
  }
  return list;
}

Json port_loads(const Report& grown) {
  Json list = Json::array();
  for (const PortReport& port : grown.ports) {
    uint64_t drops = 0;
    for (const auto& [cause, count] : port.drops) drops += cause.starts_with("other_") ? 0 : count;
    Json& json = list.emplace_back();
    json["name"] = port.name;
    json["link_up"] = port.link_up;
    json["ranks"] = port.ranks;
    put_traffic(json, received_on_link(port), sent_on_link(port), grown.status.uptime_seconds,
                port.rate);
    json["drops"] = drops;
  }
  return list;
}

Json rail_loads(const Report& grown) {
  RailTotals totals;
  for (const JobReport& group : grown.jobs) add_rails(group, totals);
  Json list = Json::array();
  for (const auto& [name, rail] : totals) {
    Json& json = list.emplace_back();
    json["host"] = name.host;
    json["nic"] = name.nic;
    json["address"] = name.address;
    json["port"] = name.port;
    json["up"] = rail.up;
    put_traffic(json, rail.received_bytes, rail.sent_bytes, grown.status.uptime_seconds, rail.rate);
    json["loss"] = loss_of(rail);
    json["round_trip_seconds"] = rail.round_trip_seconds;
    json["queue_seconds"] = rail.queue_seconds;
  }
  return list;
}

Json core_loads(const Report& grown) {
  Json list = Json::array();
  for (const CoreReport& core : grown.status.cores) {
    Json& json = list.emplace_back();
    json["cpu"] = core.cpu ? Json(*core.cpu) : Json();
    json["lanes"] = core.lanes;
    json["load"] = std::min(ratio(core.busy_seconds, grown.status.uptime_seconds), 1.0);
  }
  return list;
}

}  // namespace

std::string why_reply(const Diagnosis& diagnosis) {
  Json why;
  why["tenant"] = diagnosis.tenant;
  why["job"] = diagnosis.job;
  why["group"] = diagnosis.group;
  why["key"] = diagnosis.key;
  why["groups"] = diagnosis.groups;
  why["ranks"] = diagnosis.ranks;
  why["seconds"] = diagnosis.seconds;
  for (const Finding& finding : diagnosis.findings) {
    Json& json = why["findings"].emplace_back();
    json["cause"] = name_of(finding.cause);
    json["share"] = finding.share;
    json["summary"] = finding.summary;
    json["evidence"] = finding.evidence;
    json["rank"] = finding.rank ? Json(*finding.rank) : Json();
    json["host"] = text_or_null(finding.host);
    json["nic"] = text_or_null(finding.nic);
    json["port"] = text_or_null(finding.port);
  }
  why["message"] = describe(diagnosis);
  return admin_reply("why", std::move(why));
}

std::string top_reply(const Report& before, const Report& after) {
  const Report grown = growth(before, after);
  Json top;
  top["seconds"] = grown.status.uptime_seconds;
  top["uptime_seconds"] = after.status.uptime_seconds;
  top["listen"] = after.status.listen;
  top["memory_bytes"] = after.status.memory_bytes;
  top["memory_reserved_bytes"] = after.status.memory_reserved_bytes;
  top["tenants"] = tenant_loads(grown);
  top["jobs"] = job_loads(grown);
  top["ports"] = port_loads(grown);
  top["rails"] = rail_loads(grown);
  top["cores"] = core_loads(grown);
  return admin_reply("top", std::move(top));
}

}  // namespace sumbox
