// The only tests that need a GPU.
#include <cuda_runtime_api.h>
#include <doctest/doctest.h>

#include <cstdio>
#include <cstdlib>

#include "tests/unit/gpu_reduce/batches.hpp"

namespace sumbox::testing {
namespace {

void skip_without_gpu() {
  constexpr int kSkipReturnCode = 77;
  int count = 0;
  const cudaError_t status = cudaGetDeviceCount(&count);
  int driver_version = 0;
  cudaDriverGetVersion(&driver_version);
  // A GPU whose driver is too old for the toolkit must fail the tests, and not skip them.
  if (driver_version != 0 && status != cudaErrorNoDevice) return;
  std::printf("skipped: no usable GPU (%s)\n", cudaGetErrorString(status));
  std::exit(kSkipReturnCode);
}

TEST_CASE("on a GPU, the CUDA engine keeps the engine contract") {
  skip_without_gpu();
  check_engine_contract(EngineKind::cuda);
}

TEST_CASE("on a GPU, buffers that are filled again give new results, never cached ones") {
  skip_without_gpu();
  std::mt19937_64 random(1);
  TestBatch batch;
  batch.add({}, 8, 2048, random);
  const Engines engines = make_engines(EngineKind::cuda, 1, batch.regions());
  const FoldJob& job = batch.jobs()[0];
  std::vector<std::byte> expected(job.elements * sizeof(float));
  for (int round = 0; round < 1000; ++round) {
    for (const std::span<std::byte> buffer : batch.regions()) {
      for (std::byte& byte : buffer) byte = static_cast<std::byte>(random());
    }
    engines.per_core[0]->submit(0, batch.jobs());
    REQUIRE(wait_for(*engines.per_core[0]).succeeded);
    fold({job.reduction, job.inputs, job.input_count, expected.data(), job.elements});
    REQUIRE(std::equal(expected.begin(), expected.end(), job.output));
  }
}

}  // namespace
}  // namespace sumbox::testing
