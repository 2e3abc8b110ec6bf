#include "dataplane/fan_out.hpp"

#include <algorithm>
#include <array>

namespace sumbox {

size_t fan_out(LaneGroup& group, std::span<Outbox> outboxes, Time now) {
  Aggregator& aggregator = *group.aggregator;
  const PathTable& paths = group.paths;
  if (aggregator.ready().empty()) return 0;
  for (size_t port = 0; port < outboxes.size(); ++port) {
    if (paths.has_paths_on(port) && outboxes[port].size() >= kShallowOutbox) return 0;
  }

  const size_t most = std::min<size_t>(kMaxRanks / aggregator.shape().ranks, kMaxResultsAtOnce);
  std::array<Slot*, kMaxResultsAtOnce> released;
  size_t count = 0;
  while (count < most && !aggregator.ready().empty() && group.pacer.due() <= now) {
    group.pacer.charge(aggregator.ready().front()->bytes_on_link, now);
    released[count++] = &aggregator.release(now);
  }
  if (count == 0) return 0;
  const std::span slots(released.data(), count);
  for (const Slot* slot : slots) {
    if (aggregator.shape().is_last(slot->previous->chunk)) group.clock.end(now);
  }

  for (size_t port = 0; port < outboxes.size(); ++port) {
    const std::optional<Peer> listeners = paths.multicast_on(port);
    if (!listeners) continue;
    for (const Slot* slot : slots) {
      if (slot->previous->chunk.is_for_one_rank()) continue;
      outboxes[port].push(aggregator.multicast(*slot->previous, *listeners, now));
    }
  }
  // Rank by rank, so that a socket port can hand each rank's share to the kernel in one piece.
  for (uint32_t rank = 0; rank < aggregator.shape().ranks; ++rank) {
    group.multicast_ranks.set(rank, paths.is_served_by_multicast(rank));
    for (Slot* slot : slots) aggregator.deliver(*slot, rank, outboxes, now);
  }
  return count;
}

}  // namespace sumbox
