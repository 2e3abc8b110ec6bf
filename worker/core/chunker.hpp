#pragma once

#include <cstddef>
#include <deque>
#include <optional>
#include <span>

#include "protocol/chunk.hpp"

namespace sumbox {

using Ticket = uint64_t;

// A collective as its caller posts it. A buffer that this rank does not use is empty.
struct Request {
  Chunk collective;  // with offset 0
  std::span<const std::byte> input;
  std::span<std::byte> output;
  Type wire = Type::float32;  // a 16-bit float, if this is a sum of fp32 that travels as that
};

// Cuts a rank's collectives into chunks, in order, and says which collectives are complete.
class Chunker {
 public:
  static constexpr size_t kMaxPending = 65536;

  struct Piece {
    Chunk chunk;
    std::span<const std::byte> source;  // empty if this rank gives nothing
    std::span<std::byte> destination;   // empty if it keeps nothing
  };

  Chunker(const Shape& shape, uint32_t rank) : shape_(shape), rank_(rank) {}

  Ticket post(const Request& request);

  // The next chunk, if there is one and no earlier collective is still writing to its memory.
  std::optional<Piece> peek();
  // Moves past the chunk that peek() gave, which has become number `sequence` of the stream.
  void pop(uint64_t sequence);

  // Every chunk below `sequence` has its result.
  void delivered_below(uint64_t sequence);

  bool has_uncut() const { return fully_cut_ < pending_.size(); }
  Ticket posted() const { return completed_ + pending_.size(); }
  Ticket completed() const { return completed_; }

 private:
  struct Pending {
    Request request;
    uint64_t last_sequence = 0;
  };

  uint64_t offset_after(const Chunk& chunk) const;
  Ticket latest_conflict() const;

  Shape shape_;
  uint32_t rank_;
  std::deque<Pending> pending_;
  Ticket completed_ = 0;
  size_t fully_cut_ = 0;  // how many of pending_
  uint64_t offset_ = 0;   // into the one being cut
  std::optional<Ticket> must_follow_;
};

inline bool overlap(std::span<const std::byte> a, std::span<const std::byte> b) {
  const auto address = [](auto bytes) { return reinterpret_cast<uintptr_t>(bytes.data()); };
  return !a.empty() && !b.empty() && address(a) < address(b) + b.size() &&
         address(b) < address(a) + a.size();
}

}  // namespace sumbox
