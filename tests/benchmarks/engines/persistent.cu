#include "tests/benchmarks/engines/persistent.hpp"

namespace sumbox::benchmark {
namespace {

// One block watches a mailbox over the bus, and passes each batch on to the others through this.
struct Relay {
  const FoldJob* jobs;
  uint32_t blocks_per_job;
  uint32_t job_count;
  uint32_t posted;
  uint32_t blocks_done;  // over all batches
};
__device__ Relay relays[Engine::kMaxBatches];

__device__ void wait_for_batch(uint32_t batch, volatile Mailbox& mailbox, volatile Relay& relay) {
  if (blockIdx.x == 0) {
    while (mailbox.posted != batch) {
    }
    __threadfence_system();
    relay.jobs = mailbox.jobs;
    relay.blocks_per_job = mailbox.grid.blocks_per_job;
    relay.job_count = mailbox.grid.jobs;
    __threadfence();
    relay.posted = batch;
  }
  while (relay.posted != batch) __nanosleep(100);
  __threadfence_system();  // what the host wrote before it posted is seen from here on
}

__device__ void fold_piece(const FoldJob& job, size_t piece) {
  if (piece * cuda::kPieceBytes >= job.elements * size_of(job.reduction.input)) return;
  const cuda::PieceFolder folder(job, piece);
  if (job.reduction.input == Type::float32) {
    folder.run<Type::float32, Type::float32, Op::sum>();
  } else {
    folder.run<Type::bfloat16, Type::bfloat16, Op::sum>();
  }
}

// A row of blocks for each mailbox.
__global__ void __launch_bounds__(cuda::kBlockThreads) persistent_kernel(Mailbox* mailboxes) {
  volatile Mailbox& mailbox = mailboxes[blockIdx.y];
  volatile Relay& relay = relays[blockIdx.y];
  for (uint32_t batch = 1;; ++batch) {
    if (threadIdx.x == 0) wait_for_batch(batch, mailbox, relay);
    __syncthreads();
    const FoldJob* const jobs = relay.jobs;
    if (jobs == nullptr) return;

    const uint32_t blocks_per_job = relay.blocks_per_job;
    const uint32_t tiles = relay.job_count * blocks_per_job;
    for (uint32_t tile = blockIdx.x; tile < tiles; tile += gridDim.x) {
      fold_piece(jobs[tile / blocks_per_job],
                 size_t{tile % blocks_per_job} * cuda::kBlockThreads + threadIdx.x);
    }
    __threadfence_system();
    __syncthreads();
    if (threadIdx.x == 0 &&
        atomicAdd(&relays[blockIdx.y].blocks_done, 1) + 1 == batch * gridDim.x) {
      __threadfence_system();
      mailbox.done = batch;
    }
  }
}

}  // namespace

cudaError_t launch_persistent_kernel(Mailbox* mailboxes, cudaStream_t stream) {
  int processors = 0;
  const cudaError_t status = cudaDeviceGetAttribute(&processors, cudaDevAttrMultiProcessorCount, 0);
  if (status != cudaSuccess) return status;
  // The blocks wait for each other, so all must be resident. Two fit on every multiprocessor.
  const dim3 grid(2 * processors / Engine::kMaxBatches, Engine::kMaxBatches);
  void* arguments[] = {&mailboxes};
  return cudaLaunchKernel(persistent_kernel, grid, dim3(cuda::kBlockThreads), arguments, 0, stream);
}

}  // namespace sumbox::benchmark
