#pragma once

#include <deque>

#include "tests/sim/simulated_box.hpp"

namespace sumbox::sim {

// A strike that has come.
struct Hit {
  Strike strike;
  Duration at{};
};

// The machine that a box runs on, and the scenario's strikes against it, one after another.
class Machine {
 public:
  using Reader = std::function<void(const Line&)>;

  Machine(const Scenario& scenario, uint32_t index, Scheduler& scheduler, Network& network,
          Random& random);

  std::shared_ptr<Connection> connect(uint32_t rank, Ipv4 address, Reader reader);

  // The one that runs now, or ran last.
  const SimulatedBox& box() const { return boxes_.back(); }
  std::vector<std::string> faults() const;
  WindowCounts windows() const;
  const std::vector<Hit>& struck() const { return struck_; }

 private:
  void start_box();
  void arm_next();
  void count(size_t what);
  void strike();
  void heal();
  void set_cut(uint64_t ranks);

  const Scenario& scenario_;
  uint32_t index_;
  Scheduler& scheduler_;
  Network& network_;
  Random& random_;
  std::deque<SimulatedBox> boxes_;  // the dead ones stay, since events still refer to them
  std::vector<std::shared_ptr<Connection>> connections_;
  uint64_t cut_from_ = 0;

  std::deque<Strike> strikes_;  // the first is next, or under way
  bool is_armed_ = false;
  std::vector<Hit> struck_;
};

}  // namespace sumbox::sim
