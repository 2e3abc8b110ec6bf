#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "apps/sumbox-bench/case.hpp"
#include "apps/sumbox-bench/values.hpp"

namespace sumbox::bench {

// One rank's buffers for one case: one tensor in place, and two out of place.
class Workload {
 public:
  Workload(const Case& test, Placement placement, uint32_t rank);

  sumbox_collective collective() const;

  // Writes the input, and makes every other element of the output wrong.
  void fill(const Values& values);
  // The elements of the output that differ in any bit from what they must be.
  uint64_t count_wrong(const Values& values) const;

 private:
  std::span<std::byte> output_block(uint32_t block) const;
  uint32_t output_blocks() const;
  uint64_t expected(const Values& values, uint32_t block, uint64_t index) const;

  Case test_;
  uint32_t rank_;
  std::vector<std::byte> memory_;
  std::span<std::byte> input_;  // either is empty on a rank that has none
  std::span<std::byte> output_;
};

}  // namespace sumbox::bench
