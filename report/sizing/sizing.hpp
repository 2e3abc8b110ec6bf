// What box a cluster needs, and what it gains over a ring. docs/install.md gives the model.
#pragma once

#include "report/report.hpp"

namespace sumbox {

// The payload that one thread carries each way, or that one core takes in.
struct MeasuredRate {
  Rate at_mtu_9000;
  Rate at_mtu_1500;
};

// The defaults are the measurements in docs/performance.md.
inline constexpr MeasuredRate kMeasuredKernelThread{{10'700'000'000}, {7'300'000'000}};
inline constexpr MeasuredRate kMeasuredDpdkThread{{9'600'000'000}, {5'200'000'000}};
inline constexpr MeasuredRate kMeasuredBoxCore{{33'900'000'000}, {14'500'000'000}};
inline constexpr Duration kMeasuredRoundTrip = 151us;
inline constexpr double kTwoThreadsGainAtMtu9000 = 1.44;
inline constexpr double kTwoThreadsGainAtMtu1500 = 1.14;

enum class WorkerTransport : uint8_t { kernel, dpdk };

struct Cluster {
  uint32_t servers = 0;
  Rate link;          // of each NIC
  uint32_t nics = 1;  // in each server
  uint32_t ranks_per_server = 1;
  uint32_t jobs = 1;  // side by side, on equal numbers of servers
  Rate port;
  std::optional<uint32_t> ports;  // by default as many as are needed, up to what a box takes
  uint32_t mtu = 9000;
  Duration round_trip = kMeasuredRoundTrip;
  WorkerTransport transport = WorkerTransport::kernel;
  std::optional<uint32_t> threads;  // of a rank; by default as libsumbox chooses
  std::optional<Rate> core;    // the input that one core of the box handles; by default as measured
  std::optional<Rate> thread;  // what one thread of a rank carries; by default as measured
  std::optional<Rate> pcie;    // of each NIC's and GPU's slot in a server; by default nominal
  std::optional<Rate> ring;    // a ring's speed; by default the most that links and PCIe allow
};

struct Sizing {
  enum class Limit : uint8_t { links, ports, cores, window, workers };

  SUMBOX_FIELD(std::string, verdict);
  SUMBOX_FIELD(double, gain) = 0;  // over the ring
  SUMBOX_FIELD(Limit, limit) = Limit::links;
  SUMBOX_FIELD(uint32_t, ports) = 0;
  SUMBOX_FIELD(uint32_t, ports_needed) = 0;  // for every NIC to run at its rate
  SUMBOX_FIELD(uint32_t, cores) = 0;
  SUMBOX_FIELD(uint32_t, cores_needed) = 0;        // for what those ports take in
  SUMBOX_FIELD(uint64_t, memory_bytes) = 0;        // the dataplane.memory that gives that window
  SUMBOX_FIELD(uint64_t, least_memory_bytes) = 0;  // with which every group is admitted
  SUMBOX_FIELD(uint32_t, window) = 0;              // that this speed needs
  SUMBOX_FIELD(uint32_t, groups) = 0;
  SUMBOX_FIELD(uint32_t, connections) = 0;
  SUMBOX_FIELD(Rate, speed);  // of a large all-reduce: the tensor's bits over its time
  SUMBOX_FIELD(Rate, ring_speed, JsonKey{"ring"});
  SUMBOX_FIELD(Rate, worker_speed, JsonKey{"workers"});  // that their threads and PCIe allow
  SUMBOX_FIELD(std::vector<std::string>, notes);
  SUMBOX_FIELD(std::vector<std::string>, assumptions);
  uint32_t copies = 1;               // of a tensor on each server's links
  bool pcie_limits_workers = false;  // or else their threads do
};

constexpr const char* name_of(Sizing::Limit limit) {
  constexpr std::array kNames = {"links", "ports", "cores", "window", "workers"};
  return kNames[static_cast<size_t>(limit)];
}

// Throws a SetupError for jobs that no box admits. Each number must be above zero.
Sizing size_box(const Cluster& cluster);

}  // namespace sumbox
