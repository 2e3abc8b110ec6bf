#pragma once

#include "control/rates/allocate.hpp"

namespace sumbox {

// Works out what a group wants from what it sends.
class Meter {
 public:
  Meter(const Shape& shape, Time now);

  // Takes the group's totals, and what it has been allocated since the last reading. Says whether
  // `demand` has changed, which it does only by enough to matter.
  bool read(const Traffic& total, Rate allocated, Time now, Demand& demand);

  // It keeps up with its allocation, so it would probably take more.
  bool is_backlogged() const { return demand_hold_ > Duration::zero(); }
  Duration backlogged_for() const { return backlogged_for_; }
  Rate achieved() const { return achieved_; }
  const Traffic& total() const { return total_; }

 private:
  struct Reading {
    uint64_t bytes = 0;
    Time at{};
  };

  bool read_rate(uint64_t bytes, Duration period, Rate allocated, Demand& demand);
  bool read_mix(TrafficMix& mix);
  bool read_activity(Rate allocated, bool& is_active);

  uint64_t chunk_cost_;  // of a full chunk from every rank
  Traffic total_;
  Time now_;

  Duration demand_hold_{};
  Duration backlogged_for_{};
  Traffic mix_base_;
  Reading last_traffic_;
  Reading achieved_base_;
  Rate achieved_;
};

}  // namespace sumbox
