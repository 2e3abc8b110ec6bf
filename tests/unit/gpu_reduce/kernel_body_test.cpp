// The CUDA kernel's own code, run over its whole grid on the host. This checks its indexing and its
// arithmetic, and nothing about a GPU.
#include <doctest/doctest.h>

#include "tests/unit/gpu_reduce/batches.hpp"
#include "tests/unit/gpu_reduce/host_grid.hpp"

namespace sumbox::testing {
namespace {

void check_kernel(const TestBatch& batch) {
  run_grid_on_host(batch.jobs().data(), cuda::grid_for(batch.jobs()));
  CHECK(batch.first_wrong_job() == std::string());
}

TEST_CASE("the kernel matches the oracle for every type and op, in one launch") {
  for (uint16_t ranks = 1; ranks <= 9; ++ranks) check_kernel(every_reduction(ranks, 300));
  for (const uint16_t ranks : {257, 1023, 1024}) check_kernel(every_reduction(ranks, 11));
}

TEST_CASE("the kernel handles every tail, and jobs that end at or just past a block") {
  for (size_t elements = 0; elements <= 33; ++elements) check_kernel(every_reduction(3, elements));
  for (const size_t elements : {2047, 2048, 2049}) check_kernel(every_reduction(2, elements));
}

TEST_CASE("the kernel builds the pairwise tree for every rank count") {
  std::mt19937_64 random(1);
  for (uint32_t ranks = 1; ranks <= kMaxFoldInputs; ++ranks) {
    TestBatch batch;
    batch.add({}, ranks, 8, random);
    check_kernel(batch);
  }
}

TEST_CASE("a batch that nothing has folded is found wrong") {
  CHECK(every_reduction(2, 5).first_wrong_job() != std::string());
}

}  // namespace
}  // namespace sumbox::testing
