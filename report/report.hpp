// What the box tells an operator. The field names are those of sumboxctl's JSON.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/units.hpp"
#include "report/engine_report.hpp"

namespace sumbox {

struct CoreReport {
  std::optional<uint32_t> cpu;        // none where the core is not pinned
  std::optional<uint32_t> numa_node;  // none where it is not known
  std::vector<uint32_t> lanes;        // none while it sleeps
  double busy_seconds = 0;            // spent on packets, without waiting for them
  double load = 0;                    // the busy share of the last second, from 0 to 1
  uint64_t moves = 0;                 // of a lane to this core
  double starved_seconds = 0;         // ready to run, while something else had its CPU
};

struct StatusReport {
  std::string version;
  double uptime_seconds = 0;
  std::string listen;
  std::string engine;
  std::string engine_reason;
  uint64_t lanes = 0;
  uint64_t connections = 0;
  uint64_t groups = 0;
  uint64_t memory_bytes = 0;
  uint64_t memory_reserved_bytes = 0;
  uint64_t buffers = 0;
  uint64_t buffers_held = 0;    // by groups
  uint64_t buffers_in_use = 0;  // those, and any on their way through a port or an engine
  std::map<std::string, uint64_t> counters;
  std::map<std::string, uint64_t> drops;
  std::vector<CoreReport> cores;       // nearest to the NICs first
  double engine_bytes_per_second = 0;  // of input: what the model predicts for all at full load
  std::vector<EngineReport> engines;
  bool draining = false;
};

// One of a rank's NICs, to one port. Its bytes are counted as on the link.
struct RailReport {
  std::string nic;
  std::string address;
  std::string port;
  bool up = true;
  Rate rate = Rate::unlimited();  // of the NIC's link, where it is known
  uint64_t received_packets = 0;  // by the box
  uint64_t received_bytes = 0;
  uint64_t sent_bytes = 0;
  uint64_t lost_contributions = 0;
  uint64_t resent_results = 0;
  double round_trip_seconds = 0;  // lately
  double queue_seconds = 0;       // how far that is above the shortest
};

struct RankReport {
  uint32_t rank = 0;
  std::string host;
  uint32_t pid = 0;
  std::string port;  // empty until it has found one
  bool multicast = false;
  std::vector<RailReport> rails;
  double waited_for_seconds = 0;  // for which chunks that it was the last to send have waited
  double late_start_seconds = 0;  // the part of that for the first chunk of a collective
};

// One group. A job with several groups has a row for each.
struct JobReport {
  uint32_t group = 0;
  std::string tenant;
  std::string job;
  std::string key;
  std::string state;  // joining, running, closing or ending
  uint32_t size = 0;
  double age_seconds = 0;
  uint32_t chunk_bytes = 0;
  uint32_t window = 0;
  uint32_t in_flight_limit = 0;
  uint64_t memory_bytes = 0;
  uint64_t chunks = 0;
  uint64_t received_bytes = 0;
  uint64_t lost_contributions = 0;
  uint64_t resent_results = 0;
  std::vector<uint32_t> late_ranks;  // those the others wait for, to join or to send
  double late_seconds = 0;
  std::vector<RankReport> ranks;
  uint64_t collectives = 0;
  // For which a collective was under way: from when all ranks had begun it, to its last result.
  double streaming_seconds = 0;
};

struct PortReport {
  std::string name;
  std::string driver;
  std::string device;
  std::string address;
  uint32_t mtu = 0;
  Rate rate;
  bool link_up = false;
  uint64_t ranks = 0;
  uint64_t received_packets = 0;
  uint64_t received_bytes = 0;
  uint64_t sent_packets = 0;
  uint64_t sent_bytes = 0;
  std::map<std::string, uint64_t> drops;
  std::vector<std::string> advice;
  std::map<std::string, uint64_t> xdp;  // frames by where the XDP program sent them, if it has one
  std::vector<std::string> offloads;
};

// What stops a group from being allocated more.
enum class Bound : uint8_t { nothing, max, port_in, port_out, server_out, server_in, engine };

constexpr const char* name_of(Bound bound) {
  constexpr std::array kNames = {"nothing",    "max",       "port_in", "port_out",
                                 "server_out", "server_in", "engine"};
  return kNames[static_cast<size_t>(bound)];
}

// One group. Rates and bytes are of what counts against its tenant: docs/rates.md says what.
struct RateReport {
  uint32_t group = 0;
  std::string tenant;
  std::string job;
  Rate allocated;  // what it may have now, whether or not it wants that much
  Rate achieved;   // over the last half second
  Bound bound = Bound::nothing;
  std::string bound_name;        // of the tenant, the port or the server
  bool bound_is_shared = false;  // another job is using it too
  uint64_t charged_bytes = 0;
  double limited_seconds = 0;  // for which it has used at least 90% of its allocation
  double held_seconds = 0;     // for which the pacer has held results back
};

struct JobRateReport {
  std::string job;
  Rate allocated;
  Rate achieved;
};

struct TenantReport {
  std::string name;
  double weight = 1;
  Rate min;
  Rate max = Rate::unlimited();
  // Each is "default", "file" or "operator".
  std::string weight_source = "default";
  std::string min_source = "default";
  std::string max_source = "default";
  Rate allocated;
  Rate achieved;
  std::vector<JobRateReport> jobs;
};

struct Report {
  StatusReport status;
  std::vector<JobReport> jobs;
  std::vector<PortReport> ports;
  std::vector<RateReport> rates;
  std::vector<TenantReport> tenants;
  std::vector<std::string> policy_warnings;
};

}  // namespace sumbox
