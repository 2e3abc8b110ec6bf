#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <vector>

#include "numeric/fold.hpp"
#include "protocol/limits.hpp"

namespace sumbox {

// Some of a group's ranks, as the bitmap that a `waiting` packet carries.
struct RankSet {
  std::array<uint64_t, kMaxRanks / 64> words{};

  static constexpr size_t bytes_for(uint32_t ranks) { return (ranks + 7) / 8; }

  bool contains(uint32_t rank) const { return (words[rank / 64] >> rank % 64 & 1) != 0; }
  void insert(uint32_t rank) { words[rank / 64] |= uint64_t{1} << rank % 64; }
  std::vector<uint32_t> list(uint32_t ranks) const;
  bool operator==(const RankSet&) const = default;
};

// "rank 2 (gpu03)", or "rank 2" where the host is not known.
std::string name_rank(uint32_t rank, const std::string& host);

// "rank 2 (gpu03), rank 5 (gpu06)", cut short with "and 9 more" when there are many.
std::string name_ranks(std::span<const uint32_t> ranks,
                       const std::function<std::string(uint32_t)>& name_of);

}  // namespace sumbox
