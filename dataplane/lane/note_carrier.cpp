#include "dataplane/lane/note_carrier.hpp"

#include <algorithm>
#include <cstring>

#include "dataplane/lane/lane_group.hpp"
#include "protocol/limits.hpp"

namespace sumbox {
namespace {

// Whether the rank has paths, and no room on any. A port that is stuck has its outbox cleared.
bool must_wait(const PathTable& paths, uint16_t rank, std::span<Outbox> outboxes) {
  bool has_path = false;
  for (size_t index = 0; index < kMaxPaths; ++index) {
    const PathTable::Path& path = paths.path(rank, index);
    if (path.confirmed && outboxes[path.port].size() < kOutboxRoomForAnswers) return false;
    has_path |= path.confirmed;
  }
  return has_path;
}

}  // namespace

bool NoteAllowance::admits(uint32_t ranks, Time now) {
  if (now >= period_end_) {
    period_end_ = now + 100ms;
    taken_ = 0;
  }
  return ++taken_ <= 2 * ranks + kMaxPaths;
}

NoteCarrier::NoteCarrier(uint8_t lane, BufferPool& pool)
    : lane_(lane),
      pool_(pool),
      from_ranks_(lane == 0 ? kMaxRanks : 1),
      to_ranks_(lane == 0 ? kMaxRanks : 1) {}

void NoteCarrier::post(const Note& note, uint32_t epoch) {
  Envelope envelope{.group = note.group, .rank = note.rank, .epoch = epoch};
  envelope.size = note.line.copy(envelope.line.data(), envelope.line.size());
  to_ranks_.push(Envelope(envelope));
}

std::optional<Note> NoteCarrier::take() {
  if (from_ranks_.front() == nullptr) return std::nullopt;
  const Envelope envelope = from_ranks_.pop();
  return Note{envelope.group, envelope.rank, std::string(envelope.line.data(), envelope.size)};
}

Verdict NoteCarrier::receive(LaneGroup& group, const Arrival& arrival, Time now) {
  const std::span<const std::byte> line = arrival.payload.bytes();
  if (lane_ != 0) return Verdict::bad_lane;
  if (line.empty() || line.size() > kMaxNoteBytes) return Verdict::bad_length;
  if (!group.notes.admits(group.cookies.size(), now)) return Verdict::overloaded;
  Envelope envelope{.group = group.id, .rank = arrival.header.rank, .size = line.size()};
  std::memcpy(envelope.line.data(), line.data(), line.size());
  return from_ranks_.push(Envelope(envelope)) ? Verdict::accepted : Verdict::overloaded;
}

bool NoteCarrier::send(std::span<LaneGroup* const> groups, std::span<Outbox> outboxes) {
  bool sent = false;
  while (const Envelope* next = to_ranks_.front()) {
    const LaneGroup* group = groups[next->group];
    const bool is_current = group != nullptr && group->epoch == next->epoch;
    if (is_current && must_wait(group->paths, next->rank, outboxes)) break;
    const Envelope envelope = to_ranks_.pop();
    sent = true;
    Buffer line = is_current ? pool_.allocate() : Buffer();
    if (!line) continue;
    line.truncate(envelope.size);
    std::memcpy(line.data(), envelope.line.data(), envelope.size);
    const Sealer& sealer = group->paths.sealer();
    const Payload payload = sealer.authenticate(std::move(line));

    Header header = group->paths.header(PacketType::note, envelope.rank);
    for (size_t index = 0; index < kMaxPaths; ++index) {
      const PathTable::Path& path = group->paths.path(envelope.rank, index);
      if (!path.confirmed || outboxes[path.port].size() >= kOutboxRoomForAnswers) continue;
      header.path = index;
      outboxes[path.port].push(sealer.seal(header, path.peer, payload));
    }
  }
  return sent;
}

}  // namespace sumbox
