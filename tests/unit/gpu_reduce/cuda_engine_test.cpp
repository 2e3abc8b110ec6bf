// The host's half of the CUDA engine, on the fake runtime.
#include <doctest/doctest.h>

#include <thread>

#include "base/setup_error.hpp"
#include "tests/unit/gpu_reduce/batches.hpp"
#include "tests/unit/gpu_reduce/fake_cuda.hpp"

namespace sumbox::testing {
namespace {

FakeGpu& fake_gpu(size_t number = 0) { return fake_machine.gpus[number]; }

struct FreshGpu {
  FreshGpu() { fake_machine = {}; }
  ~FreshGpu() {
    if (leaves_a_hung_gpu) return;
    CHECK(fake_machine.streams == 0);
    CHECK(fake_machine.allocated.empty());
    CHECK(fake_machine.pinned.empty());
  }

  bool leaves_a_hung_gpu = false;
};

struct StartedEngine : FreshGpu {
  bool succeeds(std::span<const FoldJob> jobs) {
    engine.submit(0, jobs);
    return wait_for(engine).succeeded;
  }

  TestBatch batch = every_reduction(3, 100);
  Engines engines = make_engines({EngineKind::cuda}, batch.regions());
  Engine& engine = *engines.per_lane[0];
};

void check_refused(const EngineSettings& settings, const char* cause, const Regions& regions = {}) {
  CHECK_THROWS_WITH_AS(make_engines(settings, regions), doctest::Contains(cause), SetupError);
}

void check_passed_over(const char* cause) {
  check_refused({EngineKind::cuda}, cause);
  const Engines fallback = make_engines({}, {});
  CHECK(fallback.name == "cpu");
  CHECK(fallback.reason.find(cause) != std::string::npos);
}

TEST_CASE_FIXTURE(FreshGpu, "two GPUs keep the engine contract, and with cuda do all the work") {
  fake_machine.gpus.resize(2);
  const std::vector<EngineReport> report = check_engine_contract(EngineKind::cuda)->report();
  CHECK(report.at(0).bytes == 0);
  CHECK(report.at(1).bytes > 0);
  CHECK(report.at(2).bytes > 0);
}

TEST_CASE_FIXTURE(FreshGpu, "auto takes every GPU that can run the kernel, beside the CPU") {
  fake_machine.gpus.resize(3);
  fake_gpu(0).compute_capability = 7;
  const Engines engines = make_engines({}, {});
  CHECK(engines.name == "cpu+cuda");
  CHECK(engines.reason == "found Emulated GPU (sm_90), Emulated GPU (sm_90)");
  CHECK(engines.model->report().at(1).name == "gpu1");
  CHECK(spare_buffers_for({}) == 2 * Engine::kMaxBatches * Engine::kMaxBatchJobs);
  CHECK(spare_buffers_for({.lanes = 64}) == 2 * GpuAccount::kMaxJobs);
}

TEST_CASE_FIXTURE(FreshGpu, "an engine on the GPU that was named works from any thread") {
  fake_machine.gpus.resize(2);
  const TestBatch batch = every_reduction(3, 100);
  const Engines engines = make_engines({.kind = EngineKind::cuda, .devices = {1}}, batch.regions());
  std::thread([&] { engines.per_lane[0]->submit(0, batch.jobs()); }).join();
  std::thread([&] { CHECK(wait_for(*engines.per_lane[0]).succeeded); }).join();
  CHECK(batch.first_wrong_job() == std::string());
  CHECK(fake_gpu(0).launches == 0);
}

TEST_CASE_FIXTURE(StartedEngine, "a batch is one launch, and poll does not wait for it") {
  fake_gpu().launches = 0;
  fake_gpu().busy = true;
  engine.submit(2, batch.jobs());
  CHECK(fake_gpu().launches == 1);
  CHECK_FALSE(engine.poll().has_value());

  fake_gpu().busy = false;
  CHECK(wait_for(engine).batch == 2);
  CHECK(batch.first_wrong_job() == std::string());
}

TEST_CASE_FIXTURE(StartedEngine,
                  "after a fault the batches in flight fail, and the CPU takes over") {
  engine.submit(1, batch.jobs());
  engine.submit(2, batch.jobs());
  fake_gpu().fault = cudaErrorIllegalAddress;
  CHECK_FALSE(wait_for(engine).succeeded);
  CHECK_FALSE(wait_for(engine).succeeded);
  CHECK(engines.model->faults().at(0).starts_with("gpu0 is out (a fake error)"));

  fake_gpu().fault = cudaSuccess;
  fake_gpu().launches = 0;
  CHECK(succeeds(batch.jobs()));
  CHECK(batch.first_wrong_job() == std::string());
  CHECK(fake_gpu().launches == 0);
}

TEST_CASE_FIXTURE(StartedEngine, "a batch does not fail while its kernel may still be writing") {
  fake_gpu().busy = true;
  engine.submit(1, batch.jobs());
  fake_gpu().launch_error = cudaErrorLaunchOutOfResources;
  CHECK_FALSE(succeeds(batch.jobs()));
  CHECK_FALSE(engine.poll().has_value());

  fake_gpu().busy = false;
  const Engine::Completion earlier = wait_for(engine);
  CHECK(earlier.batch == 1);
  CHECK_FALSE(earlier.succeeded);
}

TEST_CASE_FIXTURE(StartedEngine, "a buffer that the GPU cannot reach fails its batch alone") {
  FoldJob job = batch.jobs()[0];
  alignas(64) std::byte on_the_stack[1024];
  for (int mistake = 0; mistake < 3; ++mistake, job = batch.jobs()[0]) {
    if (mistake == 0) job.output = on_the_stack;
    if (mistake == 1) job.elements = 2 * kMiB;  // past the pinned pages
    if (mistake == 2) job.output += 4;
    CHECK_FALSE(succeeds({&job, 1}));
  }
  CHECK(succeeds(batch.jobs()));
  CHECK(engines.model->faults().empty());
}

TEST_CASE_FIXTURE(StartedEngine, "engines that end wait for their kernels") {
  engine.submit(0, batch.jobs());
  engines.per_lane.clear();
  CHECK(batch.first_wrong_job() == std::string());
}

TEST_CASE_FIXTURE(FreshGpu, "a GPU that hangs at start is passed over, and not waited for") {
  leaves_a_hung_gpu = true;
  fake_gpu().busy = true;
  const Engines engines = make_engines({.gpu_timeout = 10ms}, {});
  CHECK(engines.reason.starts_with("GPU 0 did not finish a trial batch"));
  finish_fake_work();  // all that it was given is still there
  CHECK(fake_gpu().fault == cudaSuccess);
}

TEST_CASE_FIXTURE(FreshGpu, "too little pinnable memory is an error, and nothing stays pinned") {
  std::vector<std::byte> memory(8 * kMiB);
  fake_machine.pinnable_bytes = 2 * kMiB;
  for (const EngineKind kind : {EngineKind::automatic, EngineKind::cuda}) {
    check_refused({kind}, "cannot pin 4",
                  {std::span(memory).first(100), std::span(memory).subspan(2 * kMiB, 4 * kMiB)});
  }
}

TEST_CASE_FIXTURE(FreshGpu, "a wrong device number is an error, even with auto") {
  check_refused({.devices = {1}}, "reduce.devices names GPU 1, but CUDA sees GPU 0 alone");
  fake_machine.gpus.resize(3);
  check_refused({.devices = {0, 3}}, "reduce.devices names GPU 3, but CUDA sees GPUs 0 to 2");
}

TEST_CASE_FIXTURE(FreshGpu, "a GPU that is too old is named") {
  fake_gpu().compute_capability = 7;
  check_passed_over("GPU 0, Emulated GPU (sm_70), is older than sm_80");
  check_refused({.devices = {0}}, "is older than sm_80");
}

TEST_CASE_FIXTURE(FreshGpu, "a GPU that gets the trial wrong is not used") {
  fake_gpu().writes_results = false;
  check_passed_over("GPU 0 did not get a trial of float32 right");
}

}  // namespace
}  // namespace sumbox::testing
