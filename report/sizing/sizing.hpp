// What box a cluster needs, and what it gains over a ring. docs/sizing.md gives the model.
#pragma once

#include <cstdint>
#include <optional>

#include "base/units.hpp"

namespace sumbox {

// The defaults are the measurements in docs/core-cost.md and docs/performance.md.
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

  uint32_t ports_needed = 0;  // for every NIC to run at its rate
  uint32_t ports = 0;
  uint32_t cores_needed = 0;  // for what those ports take in
  uint32_t cores = 0;

  uint32_t groups = 0;
  uint32_t connections = 0;
  uint32_t window = 0;        // the widest that the box grants
  uint64_t memory = 0;        // the dataplane.memory with which all-reduces get that window
  uint64_t least_memory = 0;  // with which every group is admitted

  uint32_t copies = 1;  // of a tensor on each server's links
  Rate speed;           // of a large all-reduce: the tensor's bits over its time
  Rate ring_speed;      // the most that a ring can reach on the same links
  Limit limit = Limit::links;

  double gain() const { return 1.0 * speed.bits_per_second / ring_speed.bits_per_second; }
};

// Throws a SetupError for jobs that no box admits. Each number must be above zero.
Sizing size_box(const Cluster& cluster);

}  // namespace sumbox
