#include "adapters/nccl/tuner.hpp"

#include <doctest/doctest.h>

#include <array>

#include "adapters/nccl/interface.hpp"
#include "base/units.hpp"

namespace sumbox::nccl {
namespace {

using Costs = std::array<float, kNvls + 1>;  // with the protocol Simple

// The algorithm that NCCL would take.
int choice(size_t servers, size_t gpus, size_t bytes, Costs simple) {
  const auto& table = *static_cast<const TunerV3*>(tuner(3));
  float costs[kNvls + 1][3];
  for (size_t row = 0; row < simple.size(); ++row) {
    costs[row][0] = costs[row][1] = -1;
    costs[row][kSimpleProtocol] = simple[row];
  }
  void* context = nullptr;
  int channels = 0, best = -1;
  REQUIRE(table.init(servers * gpus, servers, nullptr, &context) == Result::success);
  table.choose(context, Function::all_reduce, bytes, 1, costs[0], simple.size(), 3, &channels);
  table.destroy(context);
  for (int row = 0; row <= kNvls; ++row) {
    const float cost = costs[row][kSimpleProtocol];
    if (cost >= 0 && (best < 0 || cost < costs[best][kSimpleProtocol])) best = row;
  }
  return best;
}

TEST_CASE("a sum goes to the box by NCCL's best way there whose padding is worth it") {
  constexpr Costs kLikesNvls{20, 10, 40, 50, 5};
  CHECK(choice(8, 8, 512 * kKiB, kLikesNvls) == kRing);
  CHECK(choice(8, 8, 1 * kMiB, kLikesNvls) == kCollNetDirect);
  CHECK(choice(8, 8, 4 * kMiB, kLikesNvls) == kNvls);
  CHECK(choice(8, 8, 4 * kMiB, {20, 10, -1, 50, -1}) == kCollNetChain);
}

TEST_CASE("the tuner leaves alone one server, a job with no box, and NCCL_ALGO's only way") {
  CHECK(choice(1, 8, 4, {20, 10, -1, -1, 5}) == kNvls);
  CHECK(choice(1, 8, kGiB, {20, 10, -1, -1, 15}) == kRing);
  CHECK(choice(8, 8, kGiB, {20, 30, -1, -1, -1}) == kTree);
  CHECK(choice(8, 8, 4, {-1, -1, -1, 50, -1}) == kCollNetChain);
}

}  // namespace
}  // namespace sumbox::nccl
