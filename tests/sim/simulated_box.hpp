#pragma once

#include <deque>

#include "control/controller.hpp"
#include "dataplane/dataplane.hpp"
#include "tests/sim/checked_pool.hpp"
#include "tests/sim/network.hpp"

namespace sumbox::sim {

inline std::string tenant_name(size_t index) { return "team" + std::to_string(index); }
inline constexpr const char* kSimulatedToken = "secret";
inline constexpr Duration kControlDelay = 50us;

inline Ipv4 address_of_port(uint32_t port) { return {0xc612ff00 + port}; }

// The production controller and lanes, with the simulator's network in place of ports and threads.
class SimulatedBox {
 public:
  // Gets each message for one rank, and null when the box hangs up.
  using Listener = std::function<void(const Message*)>;

  SimulatedBox(const Scenario& scenario, Scheduler& scheduler, Network& network, Random& random);

  // These take effect after the control connection's delay.
  ConnectionId connect(Ipv4 address, Listener listener);
  void send(ConnectionId id, Message message);
  void disconnect(ConnectionId id);

  Report report() const;  // without what a real port or core counts
  bool is_empty() const { return controller_.deadline() == kNever; }
  // What it still holds once it is empty, and whatever else it has done wrong.
  std::vector<std::string> faults() const;
  std::map<std::string, uint64_t> drops() const { return dataplane_.drops(); }

 private:
  void on_packet(uint8_t port, const Packet& packet);
  void run_lane(size_t index);
  void tick();
  void carry_out_actions();

  const Scenario& scenario_;
  Scheduler& scheduler_;
  Network& network_;
  Config config_;
  CheckedPool pool_;
  std::vector<std::unique_ptr<Engine>> engines_;
  Dataplane dataplane_;
  Controller controller_;
  std::deque<Listener> listeners_;  // by connection
  std::deque<Alarm> lane_alarms_;
  Alarm tick_alarm_;
  bool ran_out_of_buffers_ = false;
};

}  // namespace sumbox::sim
