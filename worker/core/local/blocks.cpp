#include "worker/core/local/blocks.hpp"

namespace sumbox {

Blocks find_blocks(std::span<const std::string> servers) {
  const auto fits = [&](uint32_t width) {
    for (size_t rank = 0; rank < servers.size(); ++rank) {
      if (servers[rank] != servers[rank - rank % width]) return false;
    }
    return true;
  };
  Blocks blocks{.ranks = static_cast<uint32_t>(servers.size())};
  while (blocks.width < std::min(blocks.ranks, Blocks::kMaxWidth) && fits(2 * blocks.width)) {
    blocks.width *= 2;
  }
  return blocks;
}

}  // namespace sumbox
