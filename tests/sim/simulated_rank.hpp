#pragma once

#include <deque>

#include "protocol/rank/session.hpp"
#include "tests/sim/simulated_box.hpp"
#include "tests/sim/workload.hpp"

namespace sumbox::sim {

inline Ipv4 address_of_nic(size_t job, uint32_t rank, size_t nic) {
  return {static_cast<uint32_t>(0x0a000000 + (job * kMaxRanks + rank) * kMaxRails + nic)};
}
inline size_t job_at(Ipv4 nic) { return (nic.value & 0xffffff) / kMaxRails / kMaxRanks; }

// What became of one rank. Times count from the start of the simulation.
struct RankOutcome {
  std::optional<Duration> started;
  std::vector<Duration> completed;  // by collective
  std::optional<Duration> ended;
  std::optional<Duration> struck;  // when it was killed or cut off
  std::optional<Failure> failure;
  uint32_t wrong_results = 0;
  uint32_t chunk_bytes = 0;
  bool gets_multicast = false;
  std::vector<message::Rail> rails;  // at the end
  uint64_t resent = 0;
  uint64_t socket_overflows = 0;
  std::vector<std::string> warnings;
};

// The production session, driven by a program that posts collectives, checks them and closes.
class SimulatedRank final : private Host {
 public:
  struct Surroundings {
    const Scenario& scenario;
    Scheduler& scheduler;
    Network& network;
    SimulatedBox& box;
    Random& random;
  };

  // `workloads` goes with the rank's program.
  SimulatedRank(const Surroundings& surroundings, size_t job, uint32_t rank,
                std::shared_ptr<const std::vector<Workload>> workloads);

  const RankOutcome& outcome() const { return outcome_; }

 private:
  std::vector<HostNic> nics(std::span<const message::PortOffer> ports) override;
  BufferPool& open(std::span<const uint8_t> rail_of_path, uint32_t chunk_bytes) override;
  void set_dscp(uint8_t /*rail*/, uint8_t /*dscp*/) override {}
  void set_batching(uint8_t /*rail*/, bool /*on*/) override {}
  bool listen(uint8_t rail, const message::PortOffer& port) override;
  void stop_listening() override;
  uint32_t max_in_flight(uint32_t /*chunk_bytes*/, size_t /*rails*/) override {
    return world_.scenario.socket_packets;
  }
  void warn(const std::string& text) override { outcome_.warnings.push_back(text); }

  void join();
  void on_message(const Message* message);
  void on_packet(const Packet& packet);
  void turn();
  void on_start();
  void run_program();
  void exit();

  Surroundings world_;
  const Job& job_;
  std::string job_name_;
  uint32_t rank_;
  Quirks quirks_;
  const std::vector<Collective>& program_;
  std::shared_ptr<const std::vector<Workload>> workloads_;
  std::vector<Ipv4> nics_;
  std::vector<Endpoint> paths_;
  std::optional<std::pair<Ipv4, Ipv4>> subscription_;  // the multicast address, and the NIC

  std::optional<CheckedPool> pool_;
  std::optional<Session> session_;
  Outbox outbox_{64};
  ConnectionId connection_ = 0;
  std::vector<std::pair<Packet, Time>> socket_;
  Alarm alarm_;
  Time paused_until_{};
  Time next_pause_{};
  bool is_connection_cut_ = false;

  std::deque<Workload::Tensors> pending_;
  std::optional<Time> next_post_;
  RankOutcome outcome_;
};

}  // namespace sumbox::sim
