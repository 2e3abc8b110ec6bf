// The host's half of the CUDA engine, on the fake runtime.
#include <doctest/doctest.h>

#include "base/setup_error.hpp"
#include "base/units.hpp"
#include "tests/unit/gpu_reduce/batches.hpp"
#include "tests/unit/gpu_reduce/fake_cuda.hpp"

namespace sumbox::testing {
namespace {

struct FreshGpu {
  FreshGpu() { fake_gpu = {}; }
  ~FreshGpu() {
    CHECK(fake_gpu.allocations == 0);
    CHECK(fake_gpu.pinned.empty());
  }
};

struct StartedEngine : FreshGpu {
  bool succeeds(std::span<const FoldJob> jobs) {
    engine.submit(0, jobs);
    return wait_for(engine).succeeded;
  }

  TestBatch batch = every_reduction(3, 100);
  Engines engines = make_engines(EngineKind::automatic, 1, batch.regions());
  Engine& engine = *engines.per_core[0];
};

void check_cannot_start(const char* cause, const Regions& regions = {}) {
  CHECK_THROWS_WITH_AS(make_engines(EngineKind::cuda, 1, regions), doctest::Contains(cause),
                       SetupError);
  const Engines fallback = make_engines(EngineKind::automatic, 1, regions);
  CHECK(fallback.name == "cpu");
  CHECK(fallback.reason.find(cause) != std::string::npos);
}

TEST_CASE_FIXTURE(FreshGpu, "the CUDA engine keeps the engine contract") {
  check_engine_contract(EngineKind::cuda);
}

TEST_CASE_FIXTURE(StartedEngine, "auto takes a GPU that works, and names it") {
  CHECK(engines.name == "cuda");
  CHECK(engines.reason == "found Fake GPU (sm_90)");
}

TEST_CASE_FIXTURE(StartedEngine, "a batch is one launch, and poll does not wait for it") {
  fake_gpu.launches = 0;
  fake_gpu.busy = true;
  engine.submit(2, batch.jobs());
  CHECK(fake_gpu.launches == 1);
  CHECK_FALSE(engine.poll().has_value());

  fake_gpu.busy = false;
  CHECK(wait_for(engine).batch == 2);
  CHECK(batch.first_wrong_job() == std::string());
}

TEST_CASE_FIXTURE(StartedEngine, "after a fault, the batches in flight and all later ones fail") {
  engine.submit(1, batch.jobs());
  engine.submit(2, batch.jobs());
  fake_gpu.fault = cudaErrorIllegalAddress;
  CHECK_FALSE(wait_for(engine).succeeded);
  CHECK_FALSE(wait_for(engine).succeeded);

  fake_gpu.fault = cudaSuccess;
  fake_gpu.launches = 0;
  CHECK_FALSE(succeeds(batch.jobs()));
  CHECK(fake_gpu.launches == 0);
}

TEST_CASE_FIXTURE(StartedEngine, "a batch does not fail while its kernel may still be writing") {
  fake_gpu.busy = true;
  engine.submit(1, batch.jobs());
  fake_gpu.launch_error = cudaErrorLaunchOutOfResources;
  CHECK_FALSE(succeeds(batch.jobs()));
  CHECK_FALSE(engine.poll().has_value());

  fake_gpu.busy = false;
  const Engine::Completion earlier = wait_for(engine);
  CHECK(earlier.batch == 1);
  CHECK_FALSE(earlier.succeeded);
}

TEST_CASE_FIXTURE(StartedEngine, "a buffer that the GPU cannot reach fails its batch alone") {
  FoldJob job = batch.jobs()[0];
  alignas(64) std::byte on_the_stack[1024];
  SUBCASE("not pinned") { job.output = on_the_stack; }
  SUBCASE("running past the pinned pages") { job.elements = kGiB; }
  SUBCASE("not aligned") { job.output += 4; }
  CHECK_FALSE(succeeds({&job, 1}));
  CHECK(succeeds(batch.jobs()));
}

TEST_CASE_FIXTURE(StartedEngine, "an engine that ends waits for its kernels") {
  fake_gpu.busy = true;
  engine.submit(0, batch.jobs());
  engines.per_core.clear();
  CHECK(batch.first_wrong_job() == std::string());
}

TEST_CASE_FIXTURE(FreshGpu, "too little pinnable memory is named, and nothing stays pinned") {
  std::vector<std::byte> memory(4 * kMiB);
  fake_gpu.pinnable_bytes = kMiB;
  check_cannot_start("cannot pin 2",
                     {std::span(memory).first(100), std::span(memory).last(2 * kMiB)});
}

TEST_CASE_FIXTURE(FreshGpu, "a GPU that is too old is named") {
  fake_gpu.compute_capability = 7;
  check_cannot_start("Fake GPU (sm_70) is older than sm_80");
}

TEST_CASE_FIXTURE(FreshGpu, "a GPU that gets the trial wrong is not used") {
  fake_gpu.writes_results = false;
  check_cannot_start("did not get a trial of float32 right");
}

}  // namespace
}  // namespace sumbox::testing
