#pragma once

#include <algorithm>
#include <vector>

#include "control/rates/claims.hpp"

namespace sumbox {

// Finds the least of many values that keep changing. Unlike with a heap, a change costs next to
// nothing, which matters since at times all of them change between two searches.
class MinTree {
 public:
  explicit MinTree(size_t size) : blocks_(size / kBlock + 1) {
    values_.resize(blocks_.size() * kBlock, kNoLimit);
  }

  double operator[](size_t index) const { return values_[index]; }
  void set(size_t index, double value) {
    values_[index] = value;
    blocks_[index / kBlock].is_stale = true;
  }

  size_t index_of_least() {
    for (size_t i = 0; i < blocks_.size(); ++i) {
      if (!blocks_[i].is_stale) continue;
      double least = kNoLimit;
      for (size_t j = 0; j < kBlock; ++j) least = std::min(least, values_[i * kBlock + j]);
      blocks_[i] = {least, false};
    }
    const auto block = std::ranges::min_element(blocks_, {}, &Block::least);
    const auto first = values_.begin() + (block - blocks_.begin()) * kBlock;
    return std::find(first, first + kBlock, block->least) - values_.begin();
  }

 private:
  static constexpr size_t kBlock = 16;
  struct Block {
    double least = kNoLimit;
    bool is_stale = false;
  };

  std::vector<Block> blocks_;
  std::vector<double> values_;
};

}  // namespace sumbox
