#pragma once

#include <deque>

#include "worker/runtime/group.hpp"

namespace sumbox {

// A group of two ranks in this process: the fewest that a box multicasts to. Every call throws a
// WorkerError if the group fails, or takes too long.
class Pair {
 public:
  static constexpr uint32_t kRanks = 2;

  // Joins this box alone.
  Pair(Settings settings, const BoxName& box);

  Group& first() { return ranks_.front().group; }

  // Checks its result too.
  Duration time_all_reduce(size_t bytes);
  void leave();

 private:
  struct Rank {
    explicit Rank(const Settings& settings) : group(settings) {}

    std::vector<uint32_t> tensor;  // outlasts the group, which may still be using it
    Group group;
  };

  std::deque<Rank> ranks_;
};

}  // namespace sumbox
