#include "report/sizing/sizing.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <cmath>

#include "base/datagram.hpp"
#include "base/setup_error.hpp"
#include "control/config/config.hpp"
#include "control/groups/admission.hpp"
#include "protocol/limits.hpp"
#include "protocol/rank_threads.hpp"

namespace sumbox {
namespace {

constexpr double kLeastGain = 1.05;  // less is within what the measurements vary by
constexpr uint32_t kMostLocalSlices = 16;
constexpr uint64_t kAmpleMemory = uint64_t{1} << 50;
constexpr Duration kQueueAllowance = 1ms;  // twice what the box keeps in flight beyond a round trip
// Nominal, each way, for 16 lanes: the signalling rate less its 128b/130b code.
constexpr Rate kPcie4{252'000'000'000};
constexpr Rate kPcie5{504'000'000'000};

// A chunk costs a fixed time and a time for each byte, which the two measurements give.
double towards_1500(uint32_t mtu) {
  const auto chunks_per_byte = [](uint32_t of_mtu) { return 1.0 / chunk_bytes_for(of_mtu); };
  return (chunks_per_byte(mtu) - chunks_per_byte(9000)) /
         (chunks_per_byte(1500) - chunks_per_byte(9000));
}

Rate rate_at(uint32_t mtu, const MeasuredRate& measured) {
  const double seconds_per_bit =
      std::lerp(1.0 / measured.at_mtu_9000.bits_per_second,
                1.0 / measured.at_mtu_1500.bits_per_second, towards_1500(mtu));
  return {static_cast<uint64_t>(std::llround(1 / seconds_per_bit))};
}

Rate core_rate(const Cluster& cluster) {
  return cluster.core.value_or(rate_at(cluster.mtu, kMeasuredBoxCore));
}

Rate thread_rate(const Cluster& cluster) {
  const bool is_dpdk = cluster.transport == WorkerTransport::dpdk;
  return cluster.thread.value_or(
      rate_at(cluster.mtu, is_dpdk ? kMeasuredDpdkThread : kMeasuredKernelThread));
}

uint32_t threads_of(const Cluster& cluster) {
  return cluster.threads.value_or(threads_to_fill(cluster.link));
}

// By Amdahl's law, with the part that threads cannot share taken from the gain of two.
Rate rank_rate(const Cluster& cluster) {
  const double gain_of_two =
      std::lerp(kTwoThreadsGainAtMtu9000, kTwoThreadsGainAtMtu1500, towards_1500(cluster.mtu));
  const double unshared = 2 / std::max(gain_of_two, 1.0) - 1;
  const double gain = 1 / (unshared + (1 - unshared) / threads_of(cluster));
  return {static_cast<uint64_t>(std::llround(gain * thread_rate(cluster).bits_per_second))};
}

// A NIC that is too fast for PCIe 4.0 is made for 5.0.
Rate pcie_rate(const Cluster& cluster) {
  return cluster.pcie.value_or(cluster.link <= kPcie4 ? kPcie4 : kPcie5);
}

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

// The least that keeps a group at that rate, or else the widest.
uint32_t window_for(const Cluster& cluster, double bits_per_second, uint32_t widest) {
  const double chunks = bits_per_second / 8 * seconds(cluster.round_trip + kQueueAllowance) /
                        chunk_bytes_for(cluster.mtu);
  uint32_t window = Shape::kMinWindow;
  while (window < widest && Shape::max_in_flight(window) < chunks) window *= 2;
  return window;
}

std::vector<std::string> reasons_for_no_gain(const Cluster& cluster, const Sizing& sizing) {
  std::vector<std::string> reasons;
  if (cluster.servers / cluster.jobs == 2) {
    reasons.emplace_back("between two servers a ring sends one copy too");
  }
  if (sizing.copies > 1) {
    reasons.push_back(fmt::format(
        "each server sends {} copies, since its ranks are not a power of two", sizing.copies));
  }
  switch (sizing.limit) {
    case Sizing::Limit::links:
      if (reasons.empty()) reasons.emplace_back("the links allow the box no more");
      break;
    case Sizing::Limit::ports:
    case Sizing::Limit::cores:
      reasons.push_back(fmt::format("the box's {} take in too little of what the servers send",
                                    name_of(sizing.limit)));
      break;
    case Sizing::Limit::window:
      reasons.emplace_back("a group has too little in flight for this link and round trip");
      break;
    case Sizing::Limit::workers:
      reasons.push_back(fmt::format("the workers' {} carry only {}",
                                    sizing.pcie_limits_workers ? "PCIe slots" : "threads",
                                    to_string(sizing.worker_speed)));
      break;
  }
  return reasons;
}

std::string verdict_on(const Cluster& cluster, const Sizing& sizing) {
  if (sizing.gain >= kLeastGain) {
    return fmt::format("Large all-reduces can be {:.2f} times as fast as a ring's.", sizing.gain);
  }
  std::string verdict = "There is no gain";
  if (1 / sizing.gain >= kLeastGain) {
    verdict += fmt::format(", and a ring {}would be {:.2f} times as fast",
                           cluster.ring ? "" : "at its best ", 1 / sizing.gain);
  }
  return fmt::format("{}: {}.", verdict, fmt::join(reasons_for_no_gain(cluster, sizing), ", and "));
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
  if (sizing.limit == Sizing::Limit::workers) {
    notes.emplace_back("The ports and cores are for full links, which these workers cannot fill.");
    if (!sizing.pcie_limits_workers) {
      notes.push_back(fmt::format("Up to {} ranks on a server share its sending, a slice each.",
                                  kMostLocalSlices));
    }
  }
  notes.emplace_back("A lone all-gather or reduce-scatter gains nothing.");
  return notes;
}

std::vector<std::string> assumptions_of(const Cluster& cluster) {
  const auto source = [](const std::optional<Rate>& given) {
    return given ? "" : ", going by measurements on virtual links";
  };
  return {
      fmt::format("a core of the box handles {} of input{}", to_string(core_rate(cluster)),
                  source(cluster.core)),
      fmt::format("a rank's thread carries {} over {}{}{}", to_string(thread_rate(cluster)),
                  cluster.transport == WorkerTransport::dpdk ? "DPDK" : "kernel UDP",
                  source(cluster.thread),
                  threads_of(cluster) == 1
                      ? ""
                      : fmt::format(", and its {} threads carry {}", threads_of(cluster),
                                    to_string(rank_rate(cluster)))),
      fmt::format("each NIC and GPU of a server has a PCIe slot that carries {} each way{}",
                  to_string(pcie_rate(cluster)),
                  cluster.pcie ? "" : ", the nominal rate of 16 lanes; PCIe has not been measured"),
      fmt::format("a round trip takes {} us{}", cluster.round_trip / 1us,
                  cluster.round_trip != kMeasuredRoundTrip ? "" : ", as measured on virtual links"),
      cluster.ring ? fmt::format("a ring reaches {}", to_string(*cluster.ring))
                   : "a ring is limited only by links and PCIe, as with RDMA; over TCP its CPUs "
                     "may limit it too, so measure yours and give --ring",
      fmt::format("the MTU is {}, and no packet is lost", cluster.mtu),
      "memory and the box's PCIe and receive queues keep up; no physical NIC has been measured"};
}

}  // namespace

Sizing size_box(const Cluster& cluster) {
  const JobGroups job = groups_of_job(cluster);
  const uint32_t servers_in_job = cluster.servers / cluster.jobs;
  const uint32_t widest = narrowest_window(cluster, job, 1, kAmpleMemory);
  Sizing sizing{.groups = cluster.jobs * (1 + job.slices),
                .connections = cluster.jobs * (job.ranks + job.slices * job.blocks),
                .copies = job.blocks / servers_in_job};
  if (widest == 0) {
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
  const double core = core_rate(cluster).bits_per_second;
  sizing.cores_needed = rounded_up(cluster.servers * std::min(links, ports) / core);
  sizing.cores = std::min<uint32_t>(sizing.cores_needed, kMaxLanes);

  // Each slice of each copy has a rank to carry it, and a group with a window. A GPU's whole tensor
  // crosses its slot, and what a server sends crosses those of its NICs.
  const double carriers = sizing.copies * job.carriers();
  const double threads = carriers * rank_rate(cluster).bits_per_second;
  const double slot = pcie_rate(cluster).bits_per_second;
  const double nic_slots = cluster.nics * slot * payload_share;
  const double pcie = std::min(sizing.copies * slot, nic_slots);
  const double workers = std::min(threads, pcie);
  sizing.pcie_limits_workers = pcie < threads;
  sizing.worker_speed = {static_cast<uint64_t>(workers / sizing.copies)};

  const double in_flight_bits = 8.0 * Shape::max_in_flight(widest) * chunk_bytes;
  // In the order of Limit: the payload that each lets one server send.
  const std::array limits = {links, ports, sizing.cores * core / cluster.servers,
                             carriers * in_flight_bits / seconds(cluster.round_trip), workers};
  const auto* least = std::ranges::min_element(limits);
  sizing.limit = static_cast<Sizing::Limit>(least - limits.begin());
  if (sizing.limit == Sizing::Limit::ports && sizing.ports >= sizing.ports_needed && port >= link) {
    sizing.limit = Sizing::Limit::links;  // but for the little of each port that is kept free
  }
  sizing.speed = {static_cast<uint64_t>(*least / sizing.copies)};
  sizing.window = window_for(cluster, *least / carriers, widest);
  sizing.memory_bytes = memory_for(cluster, job, sizing.cores, sizing.window);
  sizing.least_memory_bytes = memory_for(cluster, job, sizing.cores, Shape::kMinWindow);

  const double ring = std::min(links, nic_slots) * servers_in_job / (2 * (servers_in_job - 1));
  sizing.ring_speed = cluster.ring.value_or(Rate{static_cast<uint64_t>(ring)});
  sizing.gain = 1.0 * sizing.speed.bits_per_second / sizing.ring_speed.bits_per_second;
  sizing.verdict = verdict_on(cluster, sizing);
  sizing.notes = notes_on(cluster, sizing);
  sizing.assumptions = assumptions_of(cluster);
  return sizing;
}

}  // namespace sumbox
