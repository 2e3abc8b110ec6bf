#include "worker/check/pair.hpp"

#include <fmt/core.h>

#include <numeric>
#include <random>

#include "worker/runtime/error.hpp"

namespace sumbox {
namespace {

constexpr Duration kTimeout = 30s;  // longer than the protocol's own, whose errors say more

}  // namespace

Pair::Pair(Settings settings, const BoxName& box) {
  std::random_device entropy;
  settings.boxes = {box};
  settings.reconnect_timeout = {};
  settings.join.launch = fmt::format("{:x}-{:x}", entropy(), entropy());  // hosts may check at once
  settings.join.timeout_ms = kTimeout / 1ms;
  settings.join.size = kRanks;
  for (settings.join.rank = 0; settings.join.rank < kRanks; ++settings.join.rank) {
    ranks_.emplace_back(settings);
  }
  for (Rank& rank : ranks_) rank.group.join();
}

Duration Pair::time_all_reduce(size_t bytes) {
  const size_t count = bytes / sizeof(uint32_t);
  for (uint32_t index = 0; index < kRanks; ++index) {
    ranks_[index].tensor.resize(count);
    std::iota(ranks_[index].tensor.begin(), ranks_[index].tensor.end(), index);
  }
  const Time start = clock_now();
  Ticket ticket = 0;
  for (auto& [tensor, group] : ranks_) {
    ticket = group.post(
        {.input = tensor.data(), .output = tensor.data(), .count = count, .type = SUMBOX_UINT32});
  }
  for (Rank& rank : ranks_) rank.group.wait(ticket, start + kTimeout);
  const Duration time = clock_now() - start;
  for (const Rank& rank : ranks_) {
    for (size_t i = 0; i < count; ++i) {
      if (rank.tensor[i] != 2 * i + 1) throw WorkerError(Status::mismatch, "a sum came back wrong");
    }
  }
  return time;
}

void Pair::leave() {
  for (Rank& rank : ranks_) rank.group.close(clock_now() + kTimeout);
}

}  // namespace sumbox
