// Batches of random jobs that know their right results, for any engine.
#pragma once

#include <cstdlib>
#include <memory>
#include <random>
#include <vector>

#include "gpu_reduce/split/engines.hpp"

namespace sumbox::testing {

// Each buffer is an allocation of its own, of the exact size, so ASan sees any access beyond it.
class TestBatch {
 public:
  // About one input in sixteen is null.
  void add(const Reduction& reduction, uint32_t ranks, size_t elements, std::mt19937_64& random);

  std::span<const FoldJob> jobs() const { return jobs_; }
  const Regions& regions() const { return regions_; }

  // The first job whose output is not the oracle's, or whose neighbouring bytes changed; else "".
  std::string first_wrong_job() const;
  void scramble_outputs();

 private:
  std::byte* allocate(const std::vector<std::byte>& contents);

  struct Free {
    void operator()(void* memory) const { std::free(memory); }
  };
  std::vector<std::unique_ptr<void, Free>> buffers_;
  Regions regions_;
  std::vector<FoldJob> jobs_;
  std::vector<std::vector<const std::byte*>> inputs_;
  std::vector<std::vector<std::byte>> expected_;
};

// A job of every type and op.
TestBatch every_reduction(uint16_t ranks, size_t elements);

// Polls until a batch ends. Fails the test if none does.
Engine::Completion wait_for(Engine& engine);

// Holds engines of this kind, which must be able to start, to the oracle and to engine.hpp. Returns
// their model, which tells who did the work.
std::shared_ptr<const Roofline> check_engine_contract(EngineKind kind);

}  // namespace sumbox::testing
