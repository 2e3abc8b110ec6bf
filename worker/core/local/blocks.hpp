// Which ranks combine on their server before the box does the rest.
#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <string>

#include "protocol/messages.hpp"

namespace sumbox {

// A group cut into aligned blocks of 2^k ranks, of which the last may be short. Each block is a
// subtree of the pairwise fold, so folding the blocks and then their results gives the same bits.
struct Blocks {
  static constexpr uint32_t kMaxWidth = 64;   // shared memory grows with it
  static constexpr uint32_t kMaxSlices = 16;  // each takes a group of the box

  uint32_t ranks = 1;
  uint32_t width = 1;

  uint32_t count() const { return (ranks + width - 1) / width; }
  uint32_t block_of(uint32_t rank) const { return rank / width; }
  uint32_t first_of(uint32_t block) const { return block * width; }
  uint32_t members_of(uint32_t block) const { return std::min(width, ranks - first_of(block)); }

  // Every block cuts a tensor alike, so the ranks of a short block carry several slices each.
  uint32_t slices() const { return std::min(members_of(0), kMaxSlices); }
  uint32_t carrier_of(uint32_t block, uint32_t slice) const {
    return message::SliceOf{ranks, width, slice}.job_rank(block);
  }
};

// The widest blocks that each lie on one server. `servers` names each rank's.
Blocks find_blocks(std::span<const std::string> servers);

}  // namespace sumbox
