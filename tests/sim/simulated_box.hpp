#pragma once

#include <deque>

#include "control/groups/controller.hpp"
#include "dataplane/lane/dataplane.hpp"
#include "tests/sim/checked_pool.hpp"
#include "tests/sim/connection.hpp"
#include "tests/sim/network.hpp"

namespace sumbox::sim {

inline std::string tenant_name(size_t index) { return "team" + std::to_string(index); }
inline constexpr const char* kSimulatedToken = "secret";
inline Ipv4 address_of_port(uint32_t port, uint32_t box = 0) {
  return {0xc612ff00 - 256 * box + port};
}

struct WindowCounts {
  uint64_t widened = 0;
  uint64_t narrowed = 0;
  uint64_t evictions = 0;

  void operator+=(const WindowCounts& more) {
    widened += more.widened;
    narrowed += more.narrowed;
    evictions += more.evictions;
  }
};

// The production controller and lanes, with the simulator's network in place of ports and threads.
class SimulatedBox {
 public:
  SimulatedBox(const Scenario& scenario, uint32_t index, Scheduler& scheduler, Network& network,
               Random& random);

  ConnectionId accept(Ipv4 address, std::shared_ptr<Pipe> to_rank);
  void receive(ConnectionId id, const Line& message, bool was_reset);
  void on_packet(uint8_t port, const Packet& packet);

  // Only so many connections still get what it had just sent.
  void kill(size_t last_words);
  void stop();
  void set_draining(bool is_draining);
  bool is_alive() const { return is_alive_; }

  Report report() const;  // without what a real port or core counts
  // What it still holds at the end, and whatever else it has done wrong.
  std::vector<std::string> faults() const;
  std::map<std::string, uint64_t> drops() const { return dataplane_.drops(); }
  const WindowCounts& windows() const { return window_counts_; }
  const std::vector<std::string>& log() const { return log_; }

 private:
  void run_lane(size_t index);
  void tick();
  void carry_out_actions();
  void count_windows(const Plan& plan);

  const Scenario& scenario_;
  Scheduler& scheduler_;
  Network& network_;
  Rate port_rate_;
  Config config_;
  CheckedPool pool_;
  std::vector<std::unique_ptr<Engine>> engines_;
  Dataplane dataplane_;
  Controller controller_;
  std::vector<std::shared_ptr<Pipe>> pipes_;  // by connection
  std::deque<Alarm> lane_alarms_;
  Alarm tick_alarm_;
  std::map<GroupId, uint32_t> windows_;
  WindowCounts window_counts_;
  std::vector<std::string> log_;
  bool is_alive_ = true;
  bool ran_out_of_buffers_ = false;
};

}  // namespace sumbox::sim
