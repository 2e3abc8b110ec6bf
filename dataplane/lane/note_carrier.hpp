#pragma once

#include <array>
#include <optional>
#include <span>

#include "dataplane/lane/path_table.hpp"
#include "dataplane/lane/ring.hpp"

namespace sumbox {

struct LaneGroup;

// Keeps one group's notes from crowding out those of the others.
class NoteAllowance {
 public:
  bool admits(uint32_t ranks, Time now);

 private:
  Time period_end_{};
  uint32_t taken_ = 0;
};

// Carries control messages between the control thread and ranks whose control connection is
// silent. Only lane 0 does that. Whatever finds no room is dropped, since notes are repeated.
class NoteCarrier {
 public:
  NoteCarrier(uint8_t lane, BufferPool& pool);

  // For the control thread.
  void post(const Note& note, uint32_t epoch);
  std::optional<Note> take();

  // For the lane's thread.
  Verdict receive(LaneGroup& group, const Arrival& arrival, Time now);
  // Sends each note over all of its rank's paths, and says whether there were any.
  bool send(std::span<LaneGroup* const> groups, std::span<Outbox> outboxes);

 private:
  struct Envelope {
    GroupId group = 0;
    uint16_t rank = 0;
    uint32_t epoch = 0;
    size_t size = 0;
    std::array<char, kMaxNoteBytes> line;
  };

  uint8_t lane_;
  BufferPool& pool_;
  Ring<Envelope> from_ranks_;
  Ring<Envelope> to_ranks_;
};

}  // namespace sumbox
