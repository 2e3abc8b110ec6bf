#include "control/admin/admin.hpp"

#include <fmt/core.h>

#include <nlohmann/json.hpp>

namespace sumbox {

using Json = nlohmann::ordered_json;

static Json bits_or_null(Rate rate) {
  return rate.is_unlimited() ? Json() : Json(rate.bits_per_second);
}

// nlohmann::json looks for these in the reports' own namespace.
static void to_json(Json& json, const StatusReport& status) {
  json["version"] = status.version;
  json["uptime_seconds"] = status.uptime_seconds;
  json["listen"] = status.listen;
  json["engine"] = status.engine;
  json["engine_reason"] = status.engine_reason;
  json["lanes"] = status.lanes;
  json["connections"] = status.connections;
  json["groups"] = status.groups;
  json["memory_bytes"] = status.memory_bytes;
  json["memory_reserved_bytes"] = status.memory_reserved_bytes;
  json["buffers"] = status.buffers;
  json["buffers_held"] = status.buffers_held;
  json["buffers_in_use"] = status.buffers_in_use;
  json["counters"] = status.counters;
  json["drops"] = status.drops;
}

static void to_json(Json& json, const RankReport& rank) {
  json["rank"] = rank.rank;
  json["host"] = rank.host;
  json["pid"] = rank.pid;
  json["port"] = rank.port;
  json["multicast"] = rank.multicast;
}

static void to_json(Json& json, const JobReport& job) {
  json["group"] = job.group;
  json["tenant"] = job.tenant;
  json["job"] = job.job;
  json["key"] = job.key;
  json["state"] = job.state;
  json["size"] = job.size;
  json["age_seconds"] = job.age_seconds;
  json["chunk_bytes"] = job.chunk_bytes;
  json["window"] = job.window;
  json["in_flight_limit"] = job.in_flight_limit;
  json["memory_bytes"] = job.memory_bytes;
  json["chunks"] = job.chunks;
  json["received_bytes"] = job.received_bytes;
  json["lost_contributions"] = job.lost_contributions;
  json["resent_results"] = job.resent_results;
  json["late_ranks"] = job.late_ranks;
  json["late_seconds"] = job.late_seconds;
  json["ranks"] = job.ranks;
}

static void to_json(Json& json, const PortReport& port) {
  json["name"] = port.name;
  json["driver"] = port.driver;
  json["device"] = port.device;
  json["address"] = port.address;
  json["mtu"] = port.mtu;
  json["rate_bits_per_second"] = bits_or_null(port.rate);
  json["link_up"] = port.link_up;
  json["ranks"] = port.ranks;
  json["received_packets"] = port.received_packets;
  json["received_bytes"] = port.received_bytes;
  json["sent_packets"] = port.sent_packets;
  json["sent_bytes"] = port.sent_bytes;
  json["drops"] = port.drops;
  json["advice"] = port.advice;
}

static void to_json(Json& json, const RateReport& rate) {
  json["group"] = rate.group;
  json["tenant"] = rate.tenant;
  json["job"] = rate.job;
  json["allocated_bits_per_second"] = bits_or_null(rate.allocated);
  json["achieved_bits_per_second"] = bits_or_null(rate.achieved);
}

namespace {

std::string reply(const std::string& key, Json value) {
  Json json;
  json["version"] = kAdminVersion;
  json[key] = std::move(value);
  // Workers choose their names, which need be neither UTF-8 nor safe for a terminal.
  return json.dump(-1, ' ', /*ensure_ascii=*/true, Json::error_handler_t::replace);
}

}  // namespace

std::string answer_admin_request(std::string_view line, const std::function<Report()>& report) {
  if (line.size() > kMaxAdminRequestBytes) {
    return reply("error", fmt::format("a request may have {} bytes", kMaxAdminRequestBytes));
  }
  Json request = Json::parse(line, nullptr, /*allow_exceptions=*/false);
  if (!request.is_object()) {
    return reply("error", R"(send one line of JSON, such as {"version":1,"command":"status"})");
  }
  if (request["version"] != kAdminVersion) {
    return reply("error", fmt::format("this box speaks version {} of the admin API; use the "
                                      "sumboxctl that came with it",
                                      kAdminVersion));
  }

  const Json& command = request["command"];
  if (command == "status") return reply("status", report().status);
  if (command == "jobs") return reply("jobs", report().jobs);
  if (command == "ports") return reply("ports", report().ports);
  if (command == "rates") return reply("rates", report().rates);
  return reply("error", "unknown command; choose from status, jobs, ports, rates");
}

}  // namespace sumbox
