#pragma once

#include <span>

#include "dataplane/lane/lane_group.hpp"
#include "protocol/limits.hpp"

namespace sumbox {

// Results are released only into outboxes that hold less than this, so that a backlog stays in its
// own group's slots and not in front of other groups.
inline constexpr size_t kShallowOutbox = 256;
static_assert(kShallowOutbox > kOutboxRoomForAnswers,
              "or one rank's questions could stop all results");
inline constexpr size_t kMaxResultsAtOnce = 128;
inline constexpr size_t kOutboxCapacity = kShallowOutbox + kMaxRanks;

// Sends as many of the group's ready results as its pacer and the ports' outboxes allow: one copy
// for a port's multicast listeners, and one for each other rank. Returns how many.
size_t fan_out(LaneGroup& group, std::span<Outbox> outboxes, Time now);

}  // namespace sumbox
