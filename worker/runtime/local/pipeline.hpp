#pragma once

#include <deque>
#include <memory>
#include <vector>

#include "worker/runtime/group.hpp"
#include "worker/runtime/local/blocks.hpp"
#include "worker/runtime/local/shared_ring.hpp"

namespace sumbox {

// The box's group in which one rank of each block carries the same slice.
struct Carrier {
  uint32_t slice = 0;
  std::unique_ptr<Group> group;
};

// Moves all-reduces through a block's shared ring, a piece at a time. Every member
//   stages a piece: copies its input there;
//   folds its own slices of all members' inputs, and posts them to its carriers;
//   collects their results, which the carriers write into the ring;
//   drains the piece: copies all members' results to its output.
// A member stages a piece only after draining the one that had its place, and nothing else is
// written until all have staged. That alone keeps the ring safe.
class Pipeline {
 public:
  // With one block there is nothing to carry. The ring and the carriers must outlive it.
  Pipeline(const Blocks& blocks, uint32_t rank, SharedRing& ring,
           const std::vector<Carrier>& carriers);

  // Every rank must add the same ones, and none that is empty. Returns its number, from 1.
  uint64_t add(const Request& all_reduce);
  uint64_t completed() const { return completed_; }

  // Takes each step at most once, so that the thread soon gets back to its sockets. False if
  // nothing can be done until the doorbell rings or a carrier completes.
  bool advance();
  // Gives back the memory of the ring that no member can be using.
  void release_memory();

 private:
  struct Piece {
    Reduction reduction;
    const std::byte* input = nullptr;
    std::byte* output = nullptr;
    size_t elements = 0;
    bool is_last = false;
    Type wire = Type::float32;  // the whole's, since partial sums of 16-bit floats are fp32 too
    std::array<Ticket, Blocks::kMaxSlices> tickets{};  // by slice
  };

  struct Slice {
    size_t first = 0;  // in elements, within the piece
    size_t elements = 0;
    size_t place = 0;  // in bytes, within the ring's buffers
  };

  bool stage();
  bool fold_and_post();
  bool collect();
  bool drain();

  Piece cut_piece();
  Slice slice_of(const Piece& piece, uint32_t slice) const;
  void fold_slice(uint32_t slice, const Reduction& reduction, std::byte* output);
  bool carries(uint32_t slice) const { return blocks_.carrier_of(block_, slice) == rank_; }
  Piece& piece_at(uint64_t number) { return pieces_[number % pieces_.size()]; }

  const Blocks blocks_;
  const uint32_t rank_;
  const uint32_t block_ = blocks_.block_of(rank_);
  const uint32_t member_ = rank_ - blocks_.first_of(block_);
  const size_t slice_bytes_;
  SharedRing& ring_;
  const std::vector<Carrier>& carriers_;

  std::deque<Request> uncut_;
  uint64_t offset_ = 0;  // into the first of them
  uint64_t added_ = 0;
  uint64_t completed_ = 0;

  std::array<Piece, SharedRing::kDepth> pieces_;
  uint64_t staged_ = 0;
  uint64_t folded_ = 0;
  uint64_t collected_ = 0;
  uint64_t drained_ = 0;
};

}  // namespace sumbox
