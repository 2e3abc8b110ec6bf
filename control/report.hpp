// What the box tells an operator. The field names are those of sumboxctl's JSON.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/units.hpp"

namespace sumbox {

struct CoreReport {
  std::optional<uint32_t> cpu;        // none where the core is not pinned
  std::optional<uint32_t> numa_node;  // none where it is not known
  std::vector<uint32_t> lanes;        // none while it sleeps
  double busy_seconds = 0;            // spent on packets, without waiting for them
  double load = 0;                    // the busy share of the last second, from 0 to 1
  uint64_t moves = 0;                 // of a lane to this core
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
  std::vector<CoreReport> cores;  // nearest to the NICs first
};

struct RankReport {
  uint32_t rank = 0;
  std::string host;
  uint32_t pid = 0;
  std::string port;  // empty until it has found one
  bool multicast = false;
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
};

// A group's traffic into the box, summed over its ranks.
struct RateReport {
  uint32_t group = 0;
  std::string tenant;
  std::string job;
  Rate allocated;
  Rate achieved;
};

struct Report {
  StatusReport status;
  std::vector<JobReport> jobs;
  std::vector<PortReport> ports;
  std::vector<RateReport> rates;
};

}  // namespace sumbox
