#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

#include "numeric/fold.hpp"

namespace sumbox {

// Reduces batches of jobs for one core. It knows nothing of the protocol, and no call blocks.
class Engine {
 public:
  static constexpr size_t kMaxBatchJobs = 256;
  static constexpr size_t kMaxBatchInputs = 8192;  // over all of a batch's jobs
  static constexpr size_t kMaxBatches = 4;         // submitted and not yet polled

  struct Completion {
    uint32_t batch;
    bool succeeded;  // if not, the inputs are untouched and the outputs are undefined
  };

  virtual ~Engine() = default;

  // `batch` is below kMaxBatches and not in flight. The jobs, their pointer arrays and their
  // buffers, which are 64-byte aligned and do not overlap, stay put until poll() returns it.
  virtual void submit(uint32_t batch, std::span<const FoldJob> jobs) = 0;

  // A batch that has ended, in any order.
  virtual std::optional<Completion> poll() = 0;
};

}  // namespace sumbox
