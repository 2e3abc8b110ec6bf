// As much of libnvidia-ml.so.1 as NCCL needs besides a topology file: two GPUs with no link.
#include <cstddef>
#include <cstdlib>

namespace {

constexpr int kNvmlNotSupported = 3;
char nvml_gpus[2];

}  // namespace

extern "C" {

int nvmlInit_v2() { return 0; }
int nvmlShutdown() { return 0; }
const char* nvmlErrorString() { return "not mocked"; }

int nvmlDeviceGetCount_v2(unsigned* count) {
  *count = sizeof nvml_gpus;
  return 0;
}

int nvmlDeviceGetHandleByIndex(unsigned index, char** gpu) {
  *gpu = &nvml_gpus[index];
  return 0;
}

int nvmlDeviceGetHandleByPciBusId(const char* id, char** gpu) {
  return nvmlDeviceGetHandleByIndex(std::strtol(id + sizeof "0000", nullptr, 16) - 0xa0, gpu);
}

int nvmlDeviceGetIndex(const char* gpu, unsigned* index) {
  *index = gpu - nvml_gpus;
  return 0;
}

int nvmlDeviceGetCudaComputeCapability(char* /*gpu*/, int* major, int* minor) {
  *major = 8;
  *minor = 0;
  return 0;
}

int nvmlDeviceGetP2PStatus(char* /*one*/, char* /*other*/, int /*kind*/, int* status) {
  constexpr int kChipsetLacksIt = 1;
  *status = kChipsetLacksIt;
  return 0;
}

int nvmlDeviceGetNvLinkCapability() { return kNvmlNotSupported; }
int nvmlDeviceGetFieldValues() { return kNvmlNotSupported; }
}
