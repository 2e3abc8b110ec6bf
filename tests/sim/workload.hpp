#pragma once

#include <vector>

#include "tests/sim/scenario.hpp"
#include "tests/sim/scheduler.hpp"
#include "worker/core/stream/cutter.hpp"

namespace sumbox::sim {

using Bytes = std::vector<std::byte>;

// One collective's inputs on every rank, and what each must get according to the oracle.
class Workload {
 public:
  // One rank's memory for it.
  struct Tensors {
    Bytes input;
    Bytes output;  // unused in place
    Collective posted;
  };

  Workload(const Call& collective, uint32_t ranks, Random& random);

  Tensors prepare(uint32_t rank) const;
  bool is_right(uint32_t rank, const Tensors& tensors) const;

 private:
  std::span<const std::byte> expected(uint32_t rank) const;

  Call collective_;
  uint32_t ranks_;
  std::vector<Bytes> inputs_;
  Bytes whole_result_;
};

}  // namespace sumbox::sim
