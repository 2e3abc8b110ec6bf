// A CUDA runtime whose GPU is the host's memory, and whose streams finish everything at once. Each
// mock_NAME replaces libnccl's own copy of NAME, and mock_success replaces the rest.
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>
#include <mutex>
#include <string_view>

#include "kernel.hpp"

namespace {

constexpr int kNotSupported = 801;

int this_gpu = 0;
int gpus_of_server = 1;
std::mutex allocations_mutex;
auto& allocations = *new std::map<void*, size_t>;

int give(auto* place, auto value) {
  *place = value;
  return 0;
}

int launch_kernel(const void* /*config*/, void* /*function*/, void** /*arguments*/, void** extra) {
  remember_launch(extra[1], *static_cast<size_t*>(extra[3]));
  return 0;
}

int describe_gpu(int* uuid) {
  std::fill_n(uuid, 4, getpid());
  return 0;
}

void* driver_function(std::string_view name) {
  const auto address = [](auto function) { return reinterpret_cast<void*>(+function); };
  if (name == "cuLaunchKernelEx") return address(launch_kernel);
  if (name == "cuDeviceGet") return address([](int* device, int at) { return give(device, at); });
  if (name == "cuDeviceGetAttribute") return address([](int* value) { return give(value, 0); });
  if (name == "cuDeviceGetUuid") return address(describe_gpu);
  if (name == "cuCtxGetCurrent") return address([](void** own) { return give(own, &this_gpu); });
  if (name.starts_with("cuGetError"))
    return address([](int, const char** text) { return give(text, "not mocked"); });
  return address([] { return kNotSupported; });
}

}  // namespace

extern "C" {

void mock_place_rank(int gpu, int gpus) {
  this_gpu = gpu;
  gpus_of_server = gpus;
}

// Overwrites the start of a function in this process with a jump.
int mock_redirect(unsigned char* from, void* to) {
  unsigned char jump[] = {0x49, 0xbb, 0, 0, 0, 0, 0, 0, 0, 0, 0x41, 0xff, 0xe3};  // through r11
  std::memcpy(jump + 2, static_cast<void*>(&to), sizeof to);
  unsigned char* const page = from - reinterpret_cast<uintptr_t>(from) % getpagesize();
  if (mprotect(page, from + sizeof jump - page, PROT_READ | PROT_WRITE | PROT_EXEC) != 0) return -1;
  std::memcpy(from, jump, sizeof jump);
  return 0;
}

int mock_success() { return 0; }

int mock_cudaGetDevice(int* gpu) { return give(gpu, this_gpu); }
int mock_cudaGetDeviceCount(int* count) { return give(count, gpus_of_server); }
int mock_cudaDriverGetVersion(int* version) { return give(version, 12090); }
int mock_cudaRuntimeGetVersion(int* version) { return give(version, 12090); }
const char* mock_cudaGetErrorString() { return "not mocked"; }

int mock_cudaDeviceGetAttribute(int* value, int attribute) {
  constexpr int kMajorVersion = 75, kSharedMemory = 97;
  return give(value, attribute == kMajorVersion ? 8 : attribute == kSharedMemory ? 160 << 10 : 0);
}

int mock_cudaDeviceGetPCIBusId(char* text, int size, int gpu) {
  std::snprintf(text, size, "0000:%02x:00.0", 0xa0 + gpu);
  return 0;
}

int mock_cudaGetDeviceProperties(void* properties) {
  constexpr size_t kOfEveryVersion = 700;
  std::memset(properties, 0, kOfEveryVersion);
  return 0;
}

// Mapped, so that any use after it is freed faults.
int mock_cudaMalloc(void** memory, size_t bytes) {
  *memory = mmap(nullptr, bytes + 1, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  const std::lock_guard lock(allocations_mutex);
  allocations[*memory] = bytes + 1;
  return 0;
}
int mock_cudaHostAlloc(void** memory, size_t bytes) { return mock_cudaMalloc(memory, bytes); }

int mock_cudaFree(void* memory) {
  const std::lock_guard lock(allocations_mutex);
  if (const auto found = allocations.extract(memory)) munmap(memory, found.mapped());
  return 0;
}
int mock_cudaFreeHost(void* memory) { return mock_cudaFree(memory); }

int mock_cudaMemcpy(void* to, const void* from, size_t bytes) {
  std::memmove(to, from, bytes);
  return 0;
}
int mock_cudaMemcpyAsync(void* to, const void* from, size_t bytes) {
  return mock_cudaMemcpy(to, from, bytes);
}

int mock_cudaMemset(void* to, int value, size_t bytes) {
  std::memset(to, value, bytes);
  return 0;
}
int mock_cudaMemsetAsync(void* to, int value, size_t bytes) {
  return mock_cudaMemset(to, value, bytes);
}

int mock_cudaHostGetDevicePointer(void** on_gpu, void* on_host) { return give(on_gpu, on_host); }
int mock_cudaStreamCreateWithFlags(void** stream) { return give(stream, &this_gpu); }
int mock_cudaEventCreateWithFlags(void** event) { return give(event, &this_gpu); }
int mock_cudaStreamIsCapturing(void* /*stream*/, int* status) { return give(status, 0); }
int mock_cudaStreamGetCaptureInfo(void* /*stream*/, int* status) { return give(status, 0); }

int mock_cudaLaunchHostFunc(void* /*stream*/, void (*function)(void*), void* argument) {
  function(argument);
  return 0;
}

int mock_cudaGetDriverEntryPoint(const char* name, void** function, uint64_t /*flags*/,
                                 int* status) {
  *function = driver_function(name);
  return status != nullptr ? give(status, 0) : 0;
}
int mock_cudaGetDriverEntryPointByVersion(const char* name, void** function, unsigned /*version*/,
                                          uint64_t flags, int* status) {
  return mock_cudaGetDriverEntryPoint(name, function, flags, status);
}
}
