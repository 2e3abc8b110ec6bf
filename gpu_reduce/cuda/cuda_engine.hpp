#pragma once

#include <array>
#include <memory>

#include "gpu_reduce/cuda/resources.hpp"
#include "gpu_reduce/engine.hpp"

namespace sumbox::cuda {

// One lane's way to one GPU: a kernel launch per batch, each batch on a stream of its own. A batch
// with a buffer outside the pinned regions fails alone. After an error from CUDA, every batch
// fails. CUDA's current device is the calling thread's, so each call sets it.
// With a stream each, one batch is read while another is written back. Payloads never rest in the
// GPU's memory, so PCIe is the ceiling.
class CudaEngine : public Engine {
 public:
  // Throws CudaUnavailable.
  CudaEngine(std::shared_ptr<Resources> resources, int gpu);

  void submit(uint32_t batch, std::span<const FoldJob> jobs) override;
  std::optional<Completion> poll() override;

 private:
  enum class State { idle, launched, refused };

  struct Batch {
    Channel* channel = nullptr;
    State state = State::idle;
  };

  bool launch(Channel& channel, std::span<const FoldJob> jobs);
  bool still_works(cudaError_t status);

  std::shared_ptr<Resources> resources_;
  int gpu_;
  std::array<Batch, kMaxBatches> batches_;
  uint32_t last_polled_ = 0;
  const char* fault_ = nullptr;
};

}  // namespace sumbox::cuda
