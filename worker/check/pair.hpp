#pragma once

#include <fmt/core.h>

#include <deque>
#include <numeric>
#include <random>

#include "worker/runtime/error.hpp"
#include "worker/runtime/group.hpp"

namespace sumbox {

// A group of two ranks in this process: the fewest that a box multicasts to. Every call throws a
// WorkerError if the group fails, or takes too long.
class Pair {
 public:
  static constexpr uint32_t kRanks = 2;

  // Joins this box alone.
  Pair(Settings settings, const BoxName& box) {
    std::random_device entropy;
    settings.boxes = {box};
    settings.reconnect_timeout = {};
    // Several hosts may check at once.
    settings.join.launch = fmt::format("{:x}-{:x}", entropy(), entropy());
    settings.join.timeout_ms = kTimeout / 1ms;
    settings.join.size = kRanks;
    for (settings.join.rank = 0; settings.join.rank < kRanks; ++settings.join.rank) {
      ranks_.emplace_back(settings);
    }
    for (Rank& rank : ranks_) rank.group.join();
  }

  Group& first() { return ranks_.front().group; }

  // Checks its result too.
  Duration time_all_reduce(size_t bytes) {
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
        if (rank.tensor[i] != 2 * i + 1)
          throw WorkerError(Status::mismatch, "a sum came back wrong");
      }
    }
    return time;
  }

  void leave() {
    for (Rank& rank : ranks_) rank.group.close(clock_now() + kTimeout);
  }

 private:
  static constexpr Duration kTimeout = 30s;  // longer than the protocol's, whose errors say more

  struct Rank {
    explicit Rank(const Settings& settings) : group(settings) {}

    std::vector<uint32_t> tensor;  // outlasts the group, which may still be using it
    Group group;
  };

  std::deque<Rank> ranks_;
};

}  // namespace sumbox
