#pragma once

#include <algorithm>
#include <atomic>
#include <span>

#include "worker/core/local/blocks.hpp"

namespace sumbox {

// The memory that a block's members share: a ring of pieces, and how far each member has come.
class SharedRing {
 public:
  static constexpr size_t kDepth = 8;

  enum class Step : uint8_t { staged, reduced, drained };

  static size_t bytes_for(uint32_t members, size_t piece_bytes) {
    return kCounterBytes + kDepth * (members + 1) * piece_bytes;
  }

  // `memory` starts as zeros.
  SharedRing(std::byte* memory, uint32_t members, size_t piece_bytes)
      : memory_(memory), members_(members), piece_bytes_(piece_bytes) {}

  // Each is used again kDepth pieces later.
  std::span<std::byte> input(uint64_t piece, uint32_t member) const {
    return {memory_ + kCounterBytes + (piece % kDepth * (members_ + 1) + member) * piece_bytes_,
            piece_bytes_};
  }
  std::span<std::byte> result(uint64_t piece) const { return input(piece, members_); }

  // The member has taken that many pieces through the step. True if all now have taken more: the
  // counters are sequentially consistent, so of two that publish at once, one at least sees that.
  bool publish(Step step, uint32_t member, uint64_t pieces) {
    const uint64_t before = counter(step, member).exchange(pieces);
    return passed(step) > before;
  }
  // How many pieces every member has.
  uint64_t passed(Step step) const {
    uint64_t least = UINT64_MAX;
    for (uint32_t member = 0; member < members_; ++member)
      least = std::min(least, counter(step, member).load());
    return least;
  }

 private:
  static constexpr size_t kCacheLineBytes = 64;
  static constexpr size_t kCounterBytes = Blocks::kMaxWidth * kCacheLineBytes;  // a line for each
  static_assert(kCounterBytes % 4096 == 0, "buffers are released by the page");

  std::atomic_ref<uint64_t> counter(Step step, uint32_t member) const {
    auto* const line = reinterpret_cast<uint64_t*>(memory_ + member * kCacheLineBytes);
    return std::atomic_ref(line[static_cast<size_t>(step)]);
  }

  std::byte* memory_;
  uint32_t members_;
  size_t piece_bytes_;
};

}  // namespace sumbox
