#include "adapters/nccl/collnet.hpp"

#include <doctest/doctest.h>

namespace sumbox::nccl {
namespace {

// As NCCL 2.21 to 2.23 do for a CUDA graph. The group is never reached.
TEST_CASE("a GPU's memory is refused, and is not read if NCCL passes it on anyway") {
  constexpr int kGpuMemory = 2, kFloat32 = 7, kSum = 0;
  int group = 0;
  float buffer = 0;
  void *memory = &group, *request = nullptr;
  CHECK(collnet().register_memory(&group, &buffer, 4, kGpuMemory, &memory) != Result::success);
  REQUIRE(memory == nullptr);

  Region region{memory, &buffer, 4};
  CHECK(collnet().all_reduce(&group, &buffer, &buffer, 1, kFloat32, kSum, memory, memory,
                             &request) == Result::invalid_usage);
  CHECK(collnet().all_gather(&group, &buffer, 1, &region, 4, 0, 4, memory, &request) ==
        Result::invalid_usage);
  CHECK(collnet().reduce_scatter(&group, 1, &region, &buffer, 4, 0, 4, kFloat32, kSum, memory,
                                 &request) == Result::invalid_usage);
  CHECK(collnet().deregister_memory(&group, memory) == Result::success);
}

}  // namespace
}  // namespace sumbox::nccl
