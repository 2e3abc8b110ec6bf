#include "gpu_reduce/engines.hpp"

#include <doctest/doctest.h>

#include <cstdlib>

#include "base/setup_error.hpp"
#include "tests/unit/gpu_reduce/batches.hpp"

namespace sumbox::testing {
namespace {

TEST_CASE("the CPU engine keeps the engine contract") { check_engine_contract(EngineKind::cpu); }

TEST_CASE("the CPU engine returns batches in order, so that none starves") {
  const Engines engines = make_engines(EngineKind::cpu, 1, {});
  Engine& engine = *engines.per_core[0];
  engine.submit(2, {});
  engine.submit(0, {});
  CHECK(wait_for(engine).batch == 2);
  engine.submit(2, {});
  CHECK(wait_for(engine).batch == 0);
}

TEST_CASE("with no GPU, auto takes the CPU and says why, and cuda is an error that names the fix") {
  setenv("CUDA_VISIBLE_DEVICES", "-1", 1);

  const Engines engines = make_engines(EngineKind::automatic, 3, {});
  CHECK(engines.name == "cpu");
  CHECK(engines.per_core.size() == 3);
  CHECK((engines.reason.starts_with("no usable NVIDIA GPU") ||
         engines.reason.starts_with("this build has no CUDA engine")));

  CHECK_THROWS_WITH_AS(make_engines(EngineKind::cuda, 1, {}),
                       doctest::Contains("or set reduce.engine to cpu"), SetupError);
}

}  // namespace
}  // namespace sumbox::testing
