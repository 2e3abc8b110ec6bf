#pragma once

#include <algorithm>
#include <vector>

#include "base/counter.hpp"
#include "protocol/chunk.hpp"

namespace sumbox {

// A group's window, which all of its lanes keep to together. It starts at the lowest chunk whose
// result no lane has released.
class SharedWindow {
 public:
  explicit SharedWindow(const Shape& shape) : lanes_(shape.lanes) {
    size.set(Shape::kMinWindow);
    for (uint32_t lane = 0; lane < shape.lanes; ++lane)
      set_unreleased(lane, uint64_t{lane} * shape.run);
  }

  // A lane says so before it sends the result, so no rank is ever ahead of start().
  void set_unreleased(uint8_t lane, uint64_t lowest) { lanes_[lane].unreleased.set(lowest); }
  uint64_t start() const {
    uint64_t lowest = UINT64_MAX;
    for (const OfLane& lane : lanes_) lowest = std::min(lowest, lane.unreleased.get());
    return lowest;
  }

  // The control thread writes these. They are those of plan::SetWindow.
  Counter size;
  Counter acknowledged;
  Counter evictions;  // how many it has asked for

 private:
  struct alignas(64) OfLane {
    Counter unreleased;
  };
  std::vector<OfLane> lanes_;
};

}  // namespace sumbox
