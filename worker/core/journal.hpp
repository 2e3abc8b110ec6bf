#pragma once

#include <span>
#include <vector>

#include "base/fifo.hpp"
#include "protocol/wire.hpp"
#include "worker/core/chunker.hpp"

namespace sumbox {

// A rank's chunks, whichever boxes fold them. It numbers them for the group's whole life, deals
// them to the boxes in use, and keeps a copy of each for as long as any rank might lack its result.
//
// A rank cuts chunk s only once it has every result up to s - W. So while one rank lacks s, nobody
// has result s + W, and nobody has cut s + 2W: the latest 2W copies are enough for any replay.
class Journal {
 public:
  struct Entry {
    Chunk chunk;
    Buffer payload;  // what is sent, since the caller's memory may be overwritten or freed
    std::span<std::byte> destination;
    uint32_t paced_bytes = 0;  // what it brings the box, for each rank
    bool is_delivered = false;
  };

  static constexpr size_t copies_for(uint32_t window) { return 2 * size_t{window}; }

  // `pool` has copies_for(shape.window) buffers, and must outlive it.
  Journal(const Shape& shape, uint32_t rank, BufferPool& pool);

  Ticket post(const Request& request) { return chunker_.post(request); }
  Ticket posted() const { return chunker_.posted(); }
  Ticket completed() const { return chunker_.completed(); }
  const Shape& shape() const { return shape_; }

  uint64_t lowest_missing() const { return lowest_missing_; }
  bool can_replay(uint64_t from) const { return from <= lowest_missing_ && from >= first(); }
  // Every rank has the results of so many collectives. If that is all of them, no copy is needed.
  void forget(Ticket completed_everywhere);
  // Deals every chunk from that one on, delivered or not, to as many parts as there are weights.
  void deal(uint64_t from, std::span<const uint32_t> weights);

  bool has_unsent() const;
  // The part's next chunk, or null if that has to wait.
  const Entry* peek(size_t part);
  // Moves past it, and returns its number.
  uint64_t pop(size_t part) { return parts_[part].unsent.pop(); }
  // A result that was delivered before a replay is discarded. False if its length is wrong.
  bool deliver(uint64_t number, std::span<const std::byte> result);

 private:
  struct Part {
    int64_t weight = 0;
    int64_t credit = 0;
    Fifo<uint64_t> unsent;
  };

  uint64_t first() const { return next_ - entries_.size(); }
  Entry& entry_of(uint64_t number) { return entries_[number - first()]; }
  bool has_room() const;
  bool cut_next();
  void assign(uint64_t number);

  Shape shape_;
  BufferPool& pool_;
  Chunker chunker_;
  size_t most_entries_;
  Fifo<Entry> entries_;  // the latest that were cut
  std::vector<Part> parts_;
  uint64_t next_ = 0;
  uint64_t lowest_missing_ = 0;
};

}  // namespace sumbox
