#include "report/sizing/sizing.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <cmath>

#include "base/datagram.hpp"
#include "base/setup_error.hpp"
#include "control/config/config.hpp"
#include "control/groups/admission.hpp"
#include "protocol/limits.hpp"
#include "protocol/wire.hpp"

namespace sumbox {
namespace {

constexpr double kLeastGain = 1.05;  // less is within what the measurements vary by
constexpr uint32_t kMostLocalSlices = 16;
constexpr uint64_t kAmpleMemory = uint64_t{1} << 50;

// The groups of one job, as libsumbox forms them. Ranks that share a server combine in aligned
// blocks, and each slice of a block's tensor then has a group beside the one of all ranks.
struct JobGroups {
  uint32_t ranks;
  uint32_t blocks;
  uint32_t slices;  // none where ranks do not combine

  uint32_t carriers() const { return std::max(slices, 1U); }
};

JobGroups groups_of_job(const Cluster& cluster) {
  const uint32_t servers = cluster.servers / cluster.jobs;
  if (servers < 2 || cluster.servers % cluster.jobs != 0) {
    throw SetupError(fmt::format(
        "{} servers do not make {} equal jobs of 2 servers or more; change --servers or --jobs",
        cluster.servers, cluster.jobs));
  }
  const uint32_t ranks = servers * cluster.ranks_per_server;
  if (ranks > kMaxRanks) {
    throw SetupError(
        fmt::format("a job would have {} ranks, and may have {}; lower --servers or raise --jobs",
                    ranks, kMaxRanks));
  }
  const uint32_t width = 1U << std::countr_zero(cluster.ranks_per_server);
  return {ranks, ranks / width, width == 1 ? 0 : std::min(width, kMostLocalSlices)};
}

// Admits the jobs by the box's own Admission. Returns the window that the groups which carry large
// all-reduces can have while all of them are busy, or 0 if a group is refused.
uint32_t narrowest_window(const Cluster& cluster, const JobGroups& job, uint32_t lanes,
                          uint64_t memory) {
  const size_t buffer_bytes = cluster.mtu - kIpAndUdpBytes;
  Admission admission(memory / buffer_bytes, buffer_bytes, lanes);
  const Tenant anyone{.max_groups = UINT32_MAX, .max_connections = UINT32_MAX};
  const Admission::Grant carrier{&anyone, job.blocks};
  const uint32_t carriers = cluster.jobs * job.carriers();
  for (uint32_t i = 0; i < cluster.jobs && job.slices > 0; ++i) {
    if (admission.admit({&anyone, job.ranks})) return 0;
  }
  for (uint32_t i = 0; i < carriers; ++i) {
    if (admission.admit(carrier)) return 0;
  }
  uint32_t window = admission.widest_window(carrier, chunk_bytes_for(cluster.mtu));
  while (carriers * admission.loan_for(carrier, window) > admission.lendable()) window /= 2;
  return window;
}

// A whole number of MiB that gives `window`, where one MiB less does not.
uint64_t memory_for(const Cluster& cluster, const JobGroups& job, uint32_t lanes, uint32_t window) {
  uint64_t too_few = 0;
  uint64_t enough = kAmpleMemory / kMiB;
  while (enough - too_few > 1) {
    const uint64_t middle = (too_few + enough) / 2;
    (narrowest_window(cluster, job, lanes, middle * kMiB) >= window ? enough : too_few) = middle;
  }
  return enough * kMiB;
}

uint32_t rounded_up(double count) { return static_cast<uint32_t>(std::min(std::ceil(count), 1e9)); }

std::string verdict_on(const Cluster& cluster, const Sizing& sizing) {
  if (sizing.gain >= kLeastGain) {
    return fmt::format("Large all-reduces can be {:.2f} times as fast as a ring's.", sizing.gain);
  }
  if (cluster.servers / cluster.jobs == 2) {
    return "There is no gain: between two servers a ring sends one copy too.";
  }
  if (sizing.copies > 1) {
    return fmt::format(
        "There is no gain: each server sends {} copies; give it a power of two of "
        "ranks.",
        sizing.copies);
  }
  if (sizing.limit == Sizing::Limit::window) {
    return "There is no gain: a group has too little in flight for this link and round trip.";
  }
  return fmt::format("There is no gain: the box's {} take in too little of what the servers send.",
                     sizing.limit == Sizing::Limit::cores ? "cores" : "ports");
}

std::vector<std::string> notes_on(const Cluster& cluster, const Sizing& sizing) {
  std::vector<std::string> notes;
  if (sizing.ports < sizing.ports_needed) {
    notes.push_back(fmt::format("The links need {} such ports, and a box takes up to {}.",
                                sizing.ports_needed, kMaxPorts));
  }
  if (cluster.port < cluster.link) {
    notes.emplace_back("A NIC sends to one port, so it goes no faster than a port.");
  }
  if (sizing.cores < sizing.cores_needed) {
    notes.push_back(fmt::format("The ports need {} such cores, and a box takes up to {}.",
                                sizing.cores_needed, kMaxLanes));
  }
  notes.emplace_back("A lone all-gather or reduce-scatter gains nothing.");
  return notes;
}

std::vector<std::string> assumptions_of(const Cluster& cluster) {
  return {
      fmt::format("a core handles {} of input{}", to_string(cluster.core),
                  cluster.core != kMeasuredCoreRate
                      ? ""
                      : ", as measured with 8 KiB packets over memif on a Zen 3 core"),
      fmt::format("a round trip takes {} us{}", cluster.round_trip / 1us,
                  cluster.round_trip != kMeasuredRoundTrip ? "" : ", as measured on virtual links"),
      fmt::format("the MTU is {}, no packet is lost, and the ring wastes none of its links",
                  cluster.mtu),
      "memory, PCIe and the workers keep up; no physical NIC has been measured"};
}

}  // namespace

Sizing size_box(const Cluster& cluster) {
  const JobGroups job = groups_of_job(cluster);
  const uint32_t servers_in_job = cluster.servers / cluster.jobs;
  Sizing sizing{.window = narrowest_window(cluster, job, 1, kAmpleMemory),
                .groups = cluster.jobs * (1 + job.slices),
                .connections = cluster.jobs * (job.ranks + job.slices * job.blocks),
                .copies = job.blocks / servers_in_job};
  if (sizing.window == 0) {
    throw SetupError(fmt::format("the jobs need {} groups, and a box has {}; lower --jobs",
                                 sizing.groups, kMaxGroups));
  }

  // A NIC sends to one port, so ports are shared out in whole NICs.
  const double link = cluster.link.bits_per_second;
  const double port = cluster.port.bits_per_second;
  const uint32_t nics = cluster.servers * cluster.nics;
  sizing.ports_needed = rounded_up(nics / std::max(std::floor(port / link), 1.0));
  sizing.ports = cluster.ports.value_or(std::min<uint32_t>(sizing.ports_needed, kMaxPorts));
  const double through_ports =
      cluster.nics * kUsableShare * port / rounded_up(1.0 * nics / sizing.ports);

  const uint32_t chunk_bytes = chunk_bytes_for(cluster.mtu);
  const double payload_share = 1.0 * chunk_bytes / bytes_on_link(kHeaderBytes + chunk_bytes);
  const double links = cluster.nics * link * payload_share;
  const double ports = through_ports * payload_share;
  const double core = cluster.core.bits_per_second;
  sizing.cores_needed = rounded_up(cluster.servers * std::min(links, ports) / core);
  sizing.cores = std::min<uint32_t>(sizing.cores_needed, kMaxLanes);
  sizing.memory_bytes = memory_for(cluster, job, sizing.cores, sizing.window);
  sizing.least_memory_bytes = memory_for(cluster, job, sizing.cores, Shape::kMinWindow);

  const double in_flight_bits = 8.0 * Shape{.window = sizing.window}.max_in_flight() * chunk_bytes;
  // In the order of Limit: the payload that each lets one server send.
  const std::array limits = {
      links, ports, sizing.cores * core / cluster.servers,
      sizing.copies * job.carriers() * in_flight_bits / seconds(cluster.round_trip)};
  const auto* least = std::ranges::min_element(limits);
  sizing.limit = static_cast<Sizing::Limit>(least - limits.begin());
  if (sizing.limit == Sizing::Limit::ports && sizing.ports >= sizing.ports_needed && port >= link) {
    sizing.limit = Sizing::Limit::links;  // but for the little of each port that is kept free
  }
  sizing.speed = {static_cast<uint64_t>(*least / sizing.copies)};
  sizing.ring_speed = {static_cast<uint64_t>(links * servers_in_job / (2 * (servers_in_job - 1)))};
  sizing.gain = 1.0 * sizing.speed.bits_per_second / sizing.ring_speed.bits_per_second;
  sizing.verdict = verdict_on(cluster, sizing);
  sizing.notes = notes_on(cluster, sizing);
  sizing.assumptions = assumptions_of(cluster);
  return sizing;
}

}  // namespace sumbox
