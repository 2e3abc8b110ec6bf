// What box a cluster needs, and what it gains over a ring. docs/install.md gives the model.
#pragma once

#include "report/report.hpp"

namespace sumbox {

// The defaults are the measurements in docs/performance.md.
inline constexpr Rate kMeasuredCoreRate{37'800'000'000};
inline constexpr Duration kMeasuredRoundTrip = 151us;

struct Cluster {
  uint32_t servers = 0;
  Rate link;          // of each NIC
  uint32_t nics = 1;  // in each server
  uint32_t ranks_per_server = 1;
  uint32_t jobs = 1;  // side by side, on equal numbers of servers
  Rate port;
  std::optional<uint32_t> ports;  // by default as many as are needed, up to what a box takes
  uint32_t mtu = 9000;
  Rate core = kMeasuredCoreRate;  // the input that one core handles
  Duration round_trip = kMeasuredRoundTrip;
};

struct Sizing {
  enum class Limit : uint8_t { links, ports, cores, window };

  SUMBOX_FIELD(std::string, verdict);
  SUMBOX_FIELD(double, gain) = 0;  // over the ring
  SUMBOX_FIELD(Limit, limit) = Limit::links;
  SUMBOX_FIELD(uint32_t, ports) = 0;
  SUMBOX_FIELD(uint32_t, ports_needed) = 0;  // for every NIC to run at its rate
  SUMBOX_FIELD(uint32_t, cores) = 0;
  SUMBOX_FIELD(uint32_t, cores_needed) = 0;  // for what those ports take in
  SUMBOX_FIELD(uint64_t, memory_bytes) = 0;  // the dataplane.memory that gives the widest window
  SUMBOX_FIELD(uint64_t, least_memory_bytes) = 0;  // with which every group is admitted
  SUMBOX_FIELD(uint32_t, window) = 0;              // the widest that the box grants
  SUMBOX_FIELD(uint32_t, groups) = 0;
  SUMBOX_FIELD(uint32_t, connections) = 0;
  SUMBOX_FIELD(Rate, speed);  // of a large all-reduce: the tensor's bits over its time
  SUMBOX_FIELD(Rate, ring_speed, JsonKey{"ring"});  // the most that a ring reaches on these links
  SUMBOX_FIELD(std::vector<std::string>, notes);
  SUMBOX_FIELD(std::vector<std::string>, assumptions);
  uint32_t copies = 1;  // of a tensor on each server's links
};

constexpr const char* name_of(Sizing::Limit limit) {
  constexpr std::array kNames = {"links", "ports", "cores", "window"};
  return kNames[static_cast<size_t>(limit)];
}

// Throws a SetupError for jobs that no box admits. Each number must be above zero.
Sizing size_box(const Cluster& cluster);

}  // namespace sumbox
