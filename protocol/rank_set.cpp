#include "protocol/rank_set.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "base/text.hpp"

namespace sumbox {

std::vector<uint32_t> RankSet::list(uint32_t ranks) const {
  std::vector<uint32_t> members;
  for (uint32_t rank = 0; rank < ranks; ++rank) {
    if (contains(rank)) members.push_back(rank);
  }
  return members;
}

std::string name_rank(uint32_t rank, const std::string& host) {
  if (host.empty()) return fmt::format("rank {}", rank);
  return fmt::format("rank {} ({})", rank, printable(host));
}

std::string name_ranks(std::span<const uint32_t> ranks,
                       const std::function<std::string(uint32_t)>& name_of) {
  const size_t shown = std::min<size_t>(ranks.size(), 16);
  std::string text;
  for (const uint32_t rank : ranks.first(shown)) {
    text += (text.empty() ? "" : ", ") + name_of(rank);
  }
  if (shown < ranks.size()) text += fmt::format(" and {} more", ranks.size() - shown);
  return text;
}

}  // namespace sumbox
