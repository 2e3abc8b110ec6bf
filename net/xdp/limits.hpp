// What an af_xdp port asks of its interface.
#pragma once

#include <fmt/core.h>

#include <algorithm>

#include "net/host/interface.hpp"
#include "net/xdp/steer.h"

namespace sumbox::xdp {

// One page holds a frame, after the mbuf's headers and the kernel's 256 bytes.
inline constexpr uint32_t kMaxInterfaceMtu = 3498;

inline size_t queues_for(Channels channels, size_t cores) {
  return std::clamp<size_t>(channels.combined, 1, std::min<size_t>(cores, XDP_MAX_QUEUES));
}

// Frames on a channel without a queue would be lost. These are the words for `ethtool -L DEVICE`
// that leave none, unless there is none.
inline std::optional<std::string> fewer_channels(Channels channels, size_t cores) {
  const size_t queues = queues_for(channels, cores);
  if (channels.combined + channels.receive_only <= queues) return std::nullopt;
  if (channels.combined == 0) return fmt::format("rx {}", queues);
  return fmt::format("combined {}{}", queues, channels.receive_only > 0 ? " rx 0" : "");
}

}  // namespace sumbox::xdp
