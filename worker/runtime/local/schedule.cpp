#include "worker/runtime/local/schedule.hpp"

namespace sumbox {
namespace {

// Up to here, one trip through the box costs less than the vote and two meetings on the server.
constexpr size_t kMostFlatBytes = 16 * kKiB;
constexpr size_t kMostStarted = 256;  // bounds the search for conflicts

bool suits_pipeline(const Request& request) {
  return request.collective.kind == Kind::all_reduce && request.input.size() > kMostFlatBytes;
}

}  // namespace

Ticket LocalSchedule::add(const sumbox_collective& collective, const Request& request) {
  entries_.push_back({collective, request});
  return posted();
}

void LocalSchedule::advance() {
  while (started_ > 0 && has_ended(entries_.front())) {
    entries_.pop_front();
    --started_;
    ++completed_;
  }
  while (started_ < std::min(entries_.size(), kMostStarted) && start(entries_[started_])) {
    ++started_;
  }
}

// The maximum of a word and of its complement are both one's own only if all ranks gave that word.
LocalSchedule::Ballot LocalSchedule::ballot_of(const Request& request) {
  const Chunk& chunk = request.collective;
  const uint64_t count = suits_pipeline(request) ? chunk.count : 0;
  const uint64_t how = static_cast<uint64_t>(request.wire) << 40 | uint64_t{chunk.divisor} << 24 |
                       static_cast<uint64_t>(chunk.op) << 16 |
                       static_cast<uint64_t>(chunk.input) << 8 |
                       static_cast<uint64_t>(chunk.output);
  return {count, ~count, how, ~how};
}

bool LocalSchedule::start(Entry& entry) {
  if (entry.state == State::queued) {
    if (conflicts_with_started(entry.request)) return false;
    entry.tally = ballot_of(entry.request);
    entry.ticket = flat_.post({.input = entry.tally.data(),
                               .output = entry.tally.data(),
                               .count = entry.tally.size(),
                               .type = SUMBOX_UINT64,
                               .op = SUMBOX_MAX});
    entry.state = State::voting;
  }
  // What goes flat in any case need not wait for the vote.
  if (suits_pipeline(entry.request)) {
    if (flat_.progress().completed < entry.ticket) return false;
    if (entry.tally == ballot_of(entry.request)) {
      entry.ticket = pipeline_.add(entry.request);
      entry.state = State::in_pipeline;
      return true;
    }
  }
  entry.ticket = flat_.post(entry.collective);
  entry.state = State::in_flat_group;
  return true;
}

bool LocalSchedule::conflicts_with_started(const Request& request) const {
  for (size_t i = 0; i < started_; ++i) {
    const Request& earlier = entries_[i].request;
    if (overlap(earlier.output, request.input) || overlap(earlier.output, request.output) ||
        overlap(earlier.input, request.output)) {
      return true;
    }
  }
  return false;
}

bool LocalSchedule::has_ended(const Entry& entry) {
  const bool is_flat = entry.state == State::in_flat_group;
  return (is_flat ? flat_.progress().completed : pipeline_.completed()) >= entry.ticket;
}

}  // namespace sumbox
