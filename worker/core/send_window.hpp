#pragma once

#include <optional>
#include <span>
#include <vector>

#include "base/fifo.hpp"
#include "protocol/sealer.hpp"

namespace sumbox {

// The chunks that a rank has sent and lacks the result of.
class SendWindow {
 public:
  struct Entry {
    Chunk chunk;
    Payload payload;      // shared with the journal
    uint64_t number = 0;  // in the journal
    Time sent{};
    uint8_t path = 0;   // that it was last sent or asked about on
    uint8_t tally = 0;  // the path that it first took
    uint16_t counter = 0;
    bool was_resent = false;
    bool in_flight = false;
    bool resend_queued = false;
  };

  SendWindow(const Shape& shape, size_t paths);

  uint64_t next() const { return lowest_missing_ + entries_.size(); }
  uint64_t lowest_missing() const { return lowest_missing_; }
  uint32_t in_flight() const { return in_flight_; }
  uint16_t next_counter(uint8_t lane, uint8_t path) const {
    return next_counters_[path * shape_.lanes + lane];
  }

  // Returns the chunk's sequence number.
  uint64_t add(const Chunk& chunk, Payload payload, uint64_t number, uint8_t path);
  // Null unless that chunk is in flight.
  Entry* find(uint64_t sequence);
  void remove(uint64_t sequence);
  void release_payloads();
  void shrink_to_fit();

  void queue_resend(uint64_t sequence);
  void queue_resends(uint8_t lane, uint8_t tally, uint16_t first_counter, uint64_t count);
  // The sequence number of a chunk to send again.
  std::optional<uint64_t> next_resend();

 private:
  Shape shape_;
  Fifo<Entry> entries_;  // from the lowest missing on
  std::vector<uint16_t> next_counters_;
  Fifo<uint64_t> resends_;
  uint64_t lowest_missing_ = 0;
  uint32_t in_flight_ = 0;
};

}  // namespace sumbox
