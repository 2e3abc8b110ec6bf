#include "adapters/nccl/tuner.hpp"

#include "adapters/nccl/errors.hpp"
#include "adapters/nccl/role.hpp"
#include "base/units.hpp"

namespace sumbox::nccl {
namespace {

struct Communicator {
  size_t ranks;
  size_t servers;

  // For each byte through the box, a ring sends 2(n - 1)/n. But NCCL pads a sum to whole chunks, on
  // each GPU that has a NIC, and that must not use up the saving. A lone all-gather or
  // reduce-scatter saves nothing.
  bool wants_box(Function function, size_t bytes, Algorithm algorithm) const {
    if (role().usage == Usage::everything) return true;
    const size_t padding_of_a_gpu = algorithm == kNvls ? 256 * kKiB : 64 * kKiB;
    return function == Function::all_reduce && bytes * (servers - 2) >= padding_of_a_gpu * ranks;
  }
};

Result init_tuner(size_t ranks, size_t servers, Logger /*logger*/, void** context) {
  return guarded([&] { *context = new Communicator{ranks, servers}; });
}

Result destroy_tuner(void* context) {
  delete static_cast<Communicator*>(context);
  return Result::success;
}

// NCCL's estimates are for a switch that sums at the link's rate. They serve only to rank its ways
// to the box. None is struck out, since NCCL_ALGO may leave no other.
Result adjust_costs(void* context, Function function, size_t bytes, int /*operations*/,
                    float* costs, int /*algorithms*/, int protocols, int* /*channels*/) {
  constexpr float kLastResort = 1e9F;  // NCCL ignores anything from an hour
  const Communicator& communicator = *static_cast<Communicator*>(context);
  if (communicator.servers == 1) return Result::success;  // NVLS then needs no CollNet

  float* best = nullptr;
  for (const Algorithm algorithm : {kCollNetDirect, kCollNetChain, kNvls}) {
    float& cost = costs[algorithm * protocols + kSimpleProtocol];
    if (cost < 0) continue;
    if (!communicator.wants_box(function, bytes, algorithm)) {
      cost = kLastResort;
    } else if (best == nullptr || cost < *best) {
      best = &cost;
    }
  }
  if (best != nullptr) *best = 0;
  return Result::success;
}

// These versions can only name an algorithm, and the chain is the one that every server can run.
Result name_algorithm(void* context, Function function, size_t bytes, int has_collnet,
                      int /*has_nvls*/, int /*operations*/, int* algorithm, int* protocol,
                      int* /*channels*/) {
  if (has_collnet != 0 && function == Function::all_reduce &&
      static_cast<Communicator*>(context)->wants_box(function, bytes, kCollNetChain)) {
    *algorithm = kCollNetChain;
    *protocol = kSimpleProtocol;
  }
  return Result::success;
}

// Version 1 does not say which communicator asks, so it takes the one that gains least.
Result name_algorithm_for_any(Function function, size_t bytes, int has_collnet, int has_nvls,
                              int operations, int* algorithm, int* protocol, int* channels) {
  Communicator three_full_servers{.ranks = 24, .servers = 3};
  return name_algorithm(&three_full_servers, function, bytes, has_collnet, has_nvls, operations,
                        algorithm, protocol, channels);
}

constexpr TunerV1 kTunerV1{"sumbox", [](size_t, size_t, Logger) { return Result::success; },
                           name_algorithm_for_any, [] { return Result::success; }};
constexpr TunerV2 kTunerV2{"sumbox", init_tuner, name_algorithm, destroy_tuner};
constexpr TunerV3 kTunerV3{"sumbox", init_tuner, adjust_costs, destroy_tuner};

}  // namespace

const void* tuner(int version) {
  if (version == 1) return &kTunerV1;
  if (version == 2) return &kTunerV2;
  return version == 3 ? &kTunerV3 : nullptr;
}

}  // namespace sumbox::nccl
