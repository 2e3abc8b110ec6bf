#include "tests/unit/gpu_reduce/fake_cuda.hpp"

#include <cstdlib>
#include <cstring>
#include <functional>
#include <utility>
#include <vector>

#include "base/invariant.hpp"
#include "gpu_reduce/cuda/kernel.hpp"
#include "tests/unit/gpu_reduce/host_grid.hpp"

using sumbox::ensure;
using sumbox::testing::fake_gpu;

struct CUstream_st {
  std::vector<std::function<void()>> queued;
};

namespace {

constexpr uintptr_t kPageBytes = 4096;
constexpr uintptr_t kDeviceBit = uintptr_t{1} << 55;  // makes an address unusable on the host

std::vector<cudaStream_t> streams;

uintptr_t address_of(const void* pointer) { return reinterpret_cast<uintptr_t>(pointer); }

std::byte* in_other_space(const void* pointer) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  return reinterpret_cast<std::byte*>(address_of(pointer) ^ kDeviceBit);
}

std::byte* on_host(const std::byte* device, size_t bytes) {
  if (device == nullptr) return nullptr;
  std::byte* const host = in_other_space(device);
  auto range = fake_gpu.pinned.upper_bound(address_of(host));
  ensure(range != fake_gpu.pinned.begin(), "a kernel's buffers are pinned");
  --range;
  ensure(address_of(host) + bytes <= range->first + range->second, "a kernel's buffers are pinned");
  return host;
}

void run_kernel(const sumbox::FoldJob* device_jobs, sumbox::cuda::Grid grid) {
  std::vector<sumbox::FoldJob> jobs(device_jobs, device_jobs + grid.jobs);
  std::vector<std::vector<const std::byte*>> inputs;
  for (sumbox::FoldJob& job : jobs) {
    for (const std::byte*& input : inputs.emplace_back(job.inputs, job.inputs + job.input_count)) {
      input = on_host(input, job.elements * size_of(job.reduction.input));
    }
    job.inputs = inputs.back().data();
    job.output = on_host(job.output, job.elements * size_of(job.reduction.output));
  }
  if (fake_gpu.writes_results) sumbox::testing::run_grid_on_host(jobs.data(), grid);
}

}  // namespace

cudaError_t sumbox::cuda::launch_kernel(const FoldJob* jobs, Grid grid, cudaStream_t stream) {
  if (grid.jobs == 0 || grid.blocks_per_job == 0) return cudaErrorInvalidConfiguration;
  if (fake_gpu.launch_error != cudaSuccess) return fake_gpu.launch_error;
  ++fake_gpu.launches;
  stream->queued.emplace_back([=] { run_kernel(jobs, grid); });
  return cudaSuccess;
}

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)

const char* cudaGetErrorString(cudaError_t /*error*/) { return "a fake error"; }

cudaError_t cudaDriverGetVersion(int* version) {
  *version = CUDART_VERSION;
  return cudaSuccess;
}

cudaError_t cudaGetDeviceCount(int* count) {
  *count = 1;
  return cudaSuccess;
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int /*device*/) {
  *properties = {.name = "Fake GPU"};
  properties->major = fake_gpu.compute_capability;
  return cudaSuccess;
}

cudaError_t cudaMalloc(void** memory, size_t bytes) {
  ++fake_gpu.allocations;
  *memory = std::malloc(bytes);
  return cudaSuccess;
}

cudaError_t cudaFree(void* memory) {
  --fake_gpu.allocations;
  std::free(memory);
  return cudaSuccess;
}

cudaError_t cudaMallocHost(void** memory, size_t bytes) { return cudaMalloc(memory, bytes); }
cudaError_t cudaFreeHost(void* memory) { return cudaFree(memory); }

cudaError_t cudaHostRegister(void* host, size_t bytes, unsigned /*flags*/) {
  const uintptr_t begin = address_of(host);
  if (bytes == 0 || begin % kPageBytes != 0 || bytes % kPageBytes != 0) {
    return cudaErrorInvalidValue;
  }
  size_t total = bytes;
  for (const auto& [other, other_bytes] : fake_gpu.pinned) {
    if (begin < other + other_bytes && other < begin + bytes) {
      return cudaErrorHostMemoryAlreadyRegistered;
    }
    total += other_bytes;
  }
  if (total > fake_gpu.pinnable_bytes) return cudaErrorMemoryAllocation;
  fake_gpu.pinned[begin] = bytes;
  return cudaSuccess;
}

cudaError_t cudaHostUnregister(void* host) {
  ensure(fake_gpu.pinned.erase(address_of(host)) == 1, "only pinned memory is unpinned");
  return cudaSuccess;
}

cudaError_t cudaHostGetDevicePointer(void** device, void* host, unsigned /*flags*/) {
  *device = in_other_space(host);
  return cudaSuccess;
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned /*flags*/) {
  ++fake_gpu.allocations;
  *stream = streams.emplace_back(new CUstream_st);
  return cudaSuccess;
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
  ensure(stream->queued.empty(), "no kernel outlives its engine");
  --fake_gpu.allocations;
  std::erase(streams, stream);
  delete stream;
  return cudaSuccess;
}

cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes, cudaMemcpyKind /*kind*/,
                            cudaStream_t stream) {
  stream->queued.emplace_back([=] { std::memcpy(to, from, bytes); });
  return cudaSuccess;
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  for (const auto& work : std::exchange(stream->queued, {})) {
    if (fake_gpu.fault == cudaSuccess) work();
  }
  return fake_gpu.fault;
}

cudaError_t cudaStreamQuery(cudaStream_t stream) {
  return fake_gpu.busy ? cudaErrorNotReady : cudaStreamSynchronize(stream);
}

cudaError_t cudaDeviceSynchronize() {
  for (cudaStream_t stream : streams) cudaStreamSynchronize(stream);
  return fake_gpu.fault;
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name)
