// What the benchmarks need of the fake CUDA runtime, beyond what the engine does.
#include <cstring>
#include <thread>
#include <utility>

#include "base/invariant.hpp"
#include "tests/benchmarks/engines/persistent.hpp"
#include "tests/unit/gpu_reduce/fake_cuda.hpp"

struct CUgraph_st {
  std::vector<std::function<void()>> work;
};
struct CUgraphExec_st : CUgraph_st {};

namespace sumbox::benchmark {
namespace {

std::thread persistent_thread;

// This stands in for the kernel's own handling of the mailboxes, which only a GPU can run.
void serve_mailboxes(std::span<Mailbox> mailboxes) {
  for (size_t ended = 0; ended < mailboxes.size(); std::this_thread::yield()) {
    for (Mailbox& mailbox : mailboxes) {
      const uint32_t posted = __atomic_load_n(&mailbox.posted, __ATOMIC_ACQUIRE);
      if (posted == mailbox.done) continue;
      if (mailbox.jobs == nullptr) {
        ++ended;
      } else {
        ensure(testing::run_fake_kernel(mailbox.jobs, mailbox.grid), "addresses are legal");
      }
      __atomic_store_n(&mailbox.done, posted, __ATOMIC_RELEASE);
    }
  }
}

}  // namespace

cudaError_t launch_persistent_kernel(Mailbox* mailboxes, cudaStream_t stream) {
  persistent_thread = std::thread(serve_mailboxes, std::span(mailboxes, Engine::kMaxBatches));
  stream->queued.emplace_back([] { persistent_thread.join(); });
  return cudaSuccess;
}

}  // namespace sumbox::benchmark

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)

cudaError_t cudaStreamSynchronize(cudaStream_t stream) { return cudaStreamQuery(stream); }

cudaError_t cudaMemcpy(void* to, const void* from, size_t bytes, cudaMemcpyKind /*kind*/) {
  std::memcpy(to, from, bytes);
  return cudaSuccess;
}

#if CUDART_VERSION >= 13000
cudaError_t cudaMemcpyBatchAsync(void* const* to, const void* const* from, const size_t* bytes,
                                 size_t count, cudaMemcpyAttributes* /*attributes*/,
                                 size_t* /*firsts*/, size_t /*attribute_count*/,
                                 cudaStream_t stream) {
  cudaError_t status = cudaSuccess;
  for (size_t copy = 0; copy < count && status == cudaSuccess; ++copy) {
    status = cudaMemcpyAsync(to[copy], from[copy], bytes[copy], cudaMemcpyHostToDevice, stream);
  }
  return status;
}
#endif

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode /*mode*/) {
  sumbox::ensure(stream->queued.empty(), "the fake records only on an idle stream");
  return cudaSuccess;
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* graph) {
  *graph = new CUgraph_st{std::exchange(stream->queued, {})};
  return cudaSuccess;
}

cudaError_t cudaGraphInstantiate(cudaGraphExec_t* ready, cudaGraph_t graph,
                                 unsigned long long /*flags*/) {
  *ready = new CUgraphExec_st{*graph};
  return cudaSuccess;
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t graph, cudaStream_t stream) {
  stream->queued.insert(stream->queued.end(), graph->work.begin(), graph->work.end());
  return cudaSuccess;
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) {
  delete graph;
  return cudaSuccess;
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t graph) {
  delete graph;
  return cudaSuccess;
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name)
