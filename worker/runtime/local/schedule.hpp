#pragma once

#include <deque>

#include "worker/runtime/local/pipeline.hpp"

namespace sumbox {

// Sends each collective its way, in order: large all-reduces to the pipeline, and all others to
// the flat group.
//
// The box sees only slices of what the pipeline carries, so it could not tell that ranks disagree.
// Every collective therefore begins with a vote in the flat group. Ranks that find the vote split
// post their collective there after all, and the box names the difference as it always does.
class LocalSchedule {
 public:
  LocalSchedule(Group& flat, Pipeline& pipeline) : flat_(flat), pipeline_(pipeline) {}

  Ticket add(const sumbox_collective& collective, const Request& request);
  // Starts what may start, and retires what has ended.
  void advance();

  Ticket posted() const { return completed_ + entries_.size(); }
  Ticket completed() const { return completed_; }
  bool is_waiting_for_pipeline() const {
    return !entries_.empty() && entries_.front().state == State::in_pipeline;
  }

 private:
  enum class State : uint8_t { queued, voting, in_flat_group, in_pipeline };
  using Ballot = std::array<uint64_t, 4>;

  struct Entry {
    sumbox_collective collective;
    Request request;
    State state = State::queued;
    Ballot tally{};
    Ticket ticket = 0;  // of what its state waits for
  };

  static Ballot ballot_of(const Request& request);
  bool start(Entry& entry);
  bool conflicts_with_started(const Request& request) const;
  bool has_ended(const Entry& entry);

  Group& flat_;
  Pipeline& pipeline_;
  std::deque<Entry> entries_;
  size_t started_ = 0;  // how many of them
  Ticket completed_ = 0;
};

}  // namespace sumbox
