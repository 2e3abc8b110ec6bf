#pragma once

#include <array>
#include <cstdint>
#include <optional>

#include "base/units.hpp"

namespace sumbox {

// Watches one peer's packet counter, and says which missing packets to ask for and when. It is only
// for speed: whatever it forgets or gets wrong, the rank's query timer recovers.
class GapTracker {
 public:
  struct Gap {
    uint16_t first;
    uint16_t count;
  };

  // Never for a packet so old that its counter may have wrapped.
  void arrived(uint16_t counter, bool is_repair, Time now);
  // The peer says that it has sent all below `counter`.
  void sent_below(uint16_t counter, Time now);

  // A gap that is due: at once when it is new, and again after each of a few round trips.
  std::optional<Gap> poll(Time now, Duration round_trip);
  bool has_gaps() const { return hole_count_ > 0; }

 private:
  struct Hole {
    Gap gap;
    uint8_t asked = 0;
    Time opened;
    Time due;
  };

  void fill(uint16_t counter, bool is_repair, Time now);
  void remember(const Hole& hole);
  void forget(size_t index);

  uint16_t next_ = 0;
  uint8_t hole_count_ = 0;
  Duration reorder_delay_{};  // how late first copies have lately come, on a path that reorders
  std::array<Hole, 16> holes_{};
};

}  // namespace sumbox
