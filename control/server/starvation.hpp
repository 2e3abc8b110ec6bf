#pragma once

#include <utility>
#include <vector>

#include "dataplane/runtime/cores.hpp"

namespace sumbox {

// Notices a core that has a lane and hardly runs, which ranks cannot tell from a dead link.
class Starvation {
 public:
  explicit Starvation(const Cores& cores) : cores_(cores), readings_(cores.size()) {}

  // Call it about once a second. True if some such core has starved since the last two calls.
  bool look(Time now) {
    const Duration period = now - std::exchange(last_look_, now);
    for (size_t core = 0; core < cores_.size(); ++core) {
      Reading& reading = readings_[core];
      const uint64_t rounds = std::exchange(reading.rounds, cores_[core].rounds());
      const Duration starved = std::exchange(reading.starved, cores_[core].starved());
      const bool has_starved =
          reading.rounds == rounds || reading.starved - starved > period * 0.95;
      reading.looks_starved = has_starved ? reading.looks_starved + 1 : 0;
    }
    for (size_t lane = 0; lane < cores_.size(); ++lane) {
      if (readings_[cores_.core_of(lane)].looks_starved >= 2) return true;
    }
    return false;
  }

 private:
  struct Reading {
    uint64_t rounds = 0;
    Duration starved{};
    int looks_starved = 0;  // in a row
  };

  const Cores& cores_;
  std::vector<Reading> readings_;
  Time last_look_{};
};

}  // namespace sumbox
