#pragma once

#include <array>
#include <memory>

#include "gpu_reduce/cuda/pinned_regions.hpp"
#include "gpu_reduce/cuda/runtime.hpp"
#include "gpu_reduce/engine.hpp"

namespace sumbox::cuda {

// One kernel launch per batch, each batch on a stream of its own. A batch with a buffer outside the
// pinned regions fails alone. After an error from CUDA, every batch fails.
class CudaEngine : public Engine {
 public:
  // Throws CudaUnavailable.
  explicit CudaEngine(std::shared_ptr<const PinnedRegions> regions)
      : regions_(std::move(regions)) {}

  void submit(uint32_t batch, std::span<const FoldJob> jobs) override;
  std::optional<Completion> poll() override;

 private:
  // A batch's jobs with the GPU's addresses. It is copied to the GPU, where every thread reads it.
  struct JobTable {
    FoldJob jobs[kMaxBatchJobs];
    const std::byte* inputs[kMaxBatchInputs];
  };

  enum class State { idle, launched, refused };

  struct Batch {
    HostMemory<JobTable> table = allocate_on_host<JobTable>();
    DeviceMemory<JobTable> device_table = allocate_on_device<JobTable>();
    Stream stream = make_stream();
    State state = State::idle;
  };

  bool launch(Batch& batch, std::span<const FoldJob> jobs);
  // How many bytes of the table it used, or nothing if the GPU cannot reach one of the buffers.
  std::optional<size_t> fill_table(Batch& batch, std::span<const FoldJob> jobs) const;
  bool still_works(cudaError_t status);

  std::shared_ptr<const PinnedRegions> regions_;
  std::array<Batch, kMaxBatches> batches_;
  uint32_t last_polled_ = 0;
  bool broken_ = false;
};

}  // namespace sumbox::cuda
