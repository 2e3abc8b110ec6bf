#include "gpu_reduce/cuda/cuda_engine.hpp"

#include <cstdio>

#include "base/invariant.hpp"
#include "gpu_reduce/cuda/kernel.hpp"

namespace sumbox::cuda {

void CudaEngine::submit(uint32_t batch, std::span<const FoldJob> jobs) {
  ensure(batch < kMaxBatches && batches_[batch].state == State::idle, "a submitted batch is idle");
  ensure(jobs.size() <= kMaxBatchJobs, "a batch has at most kMaxBatchJobs jobs");
  const bool launched = !broken_ && launch(batches_[batch], jobs);
  batches_[batch].state = launched ? State::launched : State::refused;
}

std::optional<Engine::Completion> CudaEngine::poll() {
  for (size_t tried = 0; tried < kMaxBatches; ++tried) {
    last_polled_ = (last_polled_ + 1) % kMaxBatches;
    Batch& batch = batches_[last_polled_];
    if (batch.state == State::idle) continue;

    bool succeeded = false;
    if (batch.state == State::launched) {
      // Even a broken engine waits for this: a kernel that runs may still write to the outputs.
      const cudaError_t status = cudaStreamQuery(batch.stream.get());
      if (status == cudaErrorNotReady) continue;
      succeeded = still_works(status);
    }
    batch.state = State::idle;
    return Completion{last_polled_, succeeded};
  }
  return std::nullopt;
}

bool CudaEngine::launch(Batch& batch, std::span<const FoldJob> jobs) {
  if (jobs.empty()) return true;  // CUDA refuses an empty grid
  const std::optional<size_t> table_bytes = fill_table(batch, jobs);
  return table_bytes.has_value() &&
         still_works(cudaMemcpyAsync(batch.device_table.get(), batch.table.get(), *table_bytes,
                                     cudaMemcpyHostToDevice, batch.stream.get())) &&
         still_works(launch_kernel(batch.device_table->jobs, grid_for(jobs), batch.stream.get()));
}

std::optional<size_t> CudaEngine::fill_table(Batch& batch, std::span<const FoldJob> jobs) const {
  // A stray or misaligned address would make CUDA unusable until the process restarts.
  bool reachable = true;
  const auto on_device = [&](const std::byte* host, size_t bytes) -> std::byte* {
    if (host == nullptr || bytes == 0) return nullptr;
    std::byte* const device = regions_->on_device(host, bytes);
    reachable &= device != nullptr && reinterpret_cast<uintptr_t>(device) % kPieceBytes == 0;
    return device;
  };

  FoldJob* next_job = batch.table->jobs;
  size_t inputs = 0;
  for (const FoldJob& job : jobs) {
    ensure(inputs + job.input_count <= kMaxBatchInputs, "a batch has at most kMaxBatchInputs");
    *next_job++ = {job.reduction, batch.device_table->inputs + inputs, job.input_count,
                   on_device(job.output, job.elements * size_of(job.reduction.output)),
                   job.elements};
    for (const std::byte* input : std::span(job.inputs, job.input_count)) {
      batch.table->inputs[inputs++] = on_device(input, job.elements * size_of(job.reduction.input));
    }
  }
  if (!reachable) return std::nullopt;
  return offsetof(JobTable, inputs) + inputs * sizeof(const std::byte*);
}

bool CudaEngine::still_works(cudaError_t status) {
  if (status != cudaSuccess && !broken_) {
    broken_ = true;
    std::fprintf(stderr, "the cuda engine failed (%s); restart the box to use the GPU again\n",
                 cudaGetErrorString(status));
  }
  return !broken_;
}

}  // namespace sumbox::cuda
