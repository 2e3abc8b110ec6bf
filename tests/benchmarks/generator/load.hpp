#pragma once

#include <vector>

#include "control_links.hpp"
#include "group.hpp"

namespace sumbox::generator {

// Sends the groups' chunks in sweeps. A sweep takes chunks from the groups in turn; rank 0 sends
// its part of each, then rank 1, and so on. The box can finish none until the last rank comes, so
// the size of a sweep is its working set, whatever the number of ranks and groups.
class Load {
 public:
  struct Tally {
    Duration time{};
    Duration idle{};       // of that time, the generator waited for the receiver
    uint64_t packets = 0;  // that the receiver took
    uint64_t sweeps = 0;
  };

  // With no `heartbeats` the receiver is not a box, and no result is waited for.
  Load(Cable& cable, std::vector<LoadGroup>& groups, uint32_t ranks, size_t sweep_chunks,
       Heartbeats* heartbeats);

  // Ends with nothing in flight.
  Tally run_for(Duration duration);
  // Makes the box hold all that it ever can: every rank but the last sends a whole window.
  // Returns how many chunks that is.
  size_t fill_windows();
  // Sends the rest of the sweep, and waits for every result.
  void finish();

 private:
  struct OpenChunk {
    LoadGroup* group;
    uint64_t sequence;
  };

  template <class Condition>
  void run_until(Condition is_done, bool opens_chunks);
  // Sends a packet or moves the sweep on, and says whether it could.
  bool step(bool opens_chunks);
  bool open_chunk();

  Cable& cable_;
  std::vector<LoadGroup>& groups_;
  std::vector<LoadGroup*> by_id_;
  uint32_t ranks_;
  size_t sweep_chunks_;
  Heartbeats* heartbeats_;

  std::vector<OpenChunk> sweep_;
  uint32_t rank_ = 0;  // whose turn it is
  size_t sent_ = 0;    // of the sweep's chunks, by that rank
  uint32_t sending_ranks_;
  size_t next_group_ = 0;
  uint64_t in_flight_ = 0;  // chunks, in all groups
  Time now_;
  Tally tally_;
};

}  // namespace sumbox::generator
