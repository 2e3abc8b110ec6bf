#pragma once

#include <array>

#include "tests/sim/simulated_rank.hpp"

namespace sumbox::sim {

// Why a job may fail, or fail for another reason than the rank that broke it. Each needs strikes
// that have come by then.
enum class Excuse : uint8_t { no_box_left, draining, reset_and_cut_off, box_hid_the_culprit };

struct ExcuseTerms {
  const char* reason;
  double cap;  // the share of all jobs past which a run of many seeds fails
};
inline constexpr std::array<ExcuseTerms, 4> kExcuses = {
    {{"no box was left", 0.02},
     {"it was new, and the boxes that were left were draining", 0.02},
     {"a rank was reset and cut off at once, as if it had died", 0.001},
     {"a rank broke it while a box was struck, and was named late or not at all", 0.02}}};

struct Judgement {
  std::string fault;  // empty if the rank ended as it should
  std::optional<Excuse> excuse;
};

Judgement judge(const Scenario& scenario, const Job& job, const std::vector<RankOutcome>& ranks,
                uint32_t rank, std::span<const Hit> struck);

}  // namespace sumbox::sim
