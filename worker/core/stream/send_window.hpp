#pragma once

#include <map>
#include <optional>
#include <vector>

#include "base/fifo.hpp"
#include "base/units.hpp"

namespace sumbox {

// The chunks that a rank has sent and lacks the result of. It keeps them as runs, and a chunk gets
// a record of its own only when something has gone wrong with it.
class SendWindow {
 public:
  // Consecutive chunks that went out together, on one path and to one lane.
  struct Run {
    static constexpr uint32_t kMaxChunks = 64;

    uint64_t first = 0;
    uint32_t count = 0;
    uint8_t lane = 0;
    uint8_t path = 0;
    uint16_t first_counter = 0;
    Time sent{};
    uint64_t missing = 0;  // a bit for each chunk

    uint16_t counter_of(uint64_t sequence) const { return first_counter + (sequence - first); }
  };

  struct Repair {
    uint8_t path = 0;  // that the chunk was last sent or asked about on
    bool was_resent = false;
    bool is_queued = false;
  };

  SendWindow(size_t lanes, size_t paths) : lanes_(lanes), next_counters_(paths * lanes) {}

  uint64_t next() const { return next_; }
  uint64_t lowest_missing() const;
  uint32_t in_flight() const { return in_flight_; }
  uint16_t& next_counter(uint8_t lane, uint8_t path) {
    return next_counters_[path * lanes_ + lane];
  }

  const Run& add(uint32_t count, uint8_t lane, uint8_t path, Time now);
  // Null unless that chunk is in flight.
  Run* find(uint64_t sequence);
  void remove(Run& run, uint64_t sequence);
  void shrink_to_fit();

  // These three are for a chunk in flight.
  Repair& repair(uint64_t sequence);
  uint8_t path_of(uint64_t sequence);
  bool was_resent(uint64_t sequence) const;

  void queue_resend(uint64_t sequence);
  void queue_resends(uint8_t lane, uint8_t path, uint16_t first_counter, uint64_t count);
  // The sequence number of a chunk to send again.
  std::optional<uint64_t> next_resend();

 private:
  size_t lanes_;
  Fifo<Run> runs_;  // the first lacks some result
  std::vector<uint16_t> next_counters_;
  std::map<uint64_t, Repair> repairs_;
  Fifo<uint64_t> resends_;
  uint64_t next_ = 0;
  uint32_t in_flight_ = 0;
};

}  // namespace sumbox
