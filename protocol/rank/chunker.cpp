#include "protocol/rank/chunker.hpp"

namespace sumbox {

Ticket Chunker::post(const Request& request) {
  Pending& pending = pending_.emplace_back(Pending{request});
  pending.request.collective.ordinal = static_cast<uint16_t>(posted());
  return posted();
}

std::optional<Chunker::Piece> Chunker::peek() {
  if (fully_cut_ == pending_.size()) return std::nullopt;
  if (!must_follow_) must_follow_ = latest_conflict();
  if (completed_ < *must_follow_) return std::nullopt;

  const Request& request = pending_[fully_cut_].request;
  Piece piece{.chunk = request.collective};
  Chunk& chunk = piece.chunk;
  chunk.offset = offset_;
  const uint64_t elements = shape_.elements_in(chunk);
  if (elements == 0) return piece;

  const uint64_t in_block = offset_ % chunk.count;
  const auto part_of = [&](auto buffer, uint64_t first, Type type) {
    return buffer.subspan(first * size_of(type), elements * size_of(type));
  };
  if (chunk.is_given_by(rank_)) {
    piece.source =
        part_of(request.input, chunk.kind == Kind::all_gather ? in_block : offset_, chunk.input);
  }
  if (copies(chunk.kind) || chunk.is_wanted_by(rank_)) {
    piece.destination = part_of(
        request.output, chunk.kind == Kind::reduce_scatter ? in_block : offset_, chunk.output);
  }
  return piece;
}

void Chunker::pop(uint64_t sequence) {
  Pending& pending = pending_[fully_cut_];
  Chunk chunk = pending.request.collective;
  chunk.offset = offset_;
  offset_ += shape_.elements_in(chunk);
  // Even an empty collective has had a chunk by now, so that ranks who disagree about it find out.
  if (offset_ < chunk.total_elements(shape_.ranks)) return;
  pending.last_sequence = sequence;
  ++fully_cut_;
  offset_ = 0;
  must_follow_.reset();
}

void Chunker::delivered_below(uint64_t sequence) {
  while (fully_cut_ > 0 && pending_.front().last_sequence < sequence) {
    pending_.pop_front();
    --fully_cut_;
    ++completed_;
  }
}

// Collectives pipeline, so one that uses an earlier one's output would otherwise race with it.
Ticket Chunker::latest_conflict() const {
  const Request& next = pending_[fully_cut_].request;
  for (size_t i = fully_cut_; i-- > 0;) {
    const auto written = pending_[i].request.output;
    if (overlap(written, next.input) || overlap(written, next.output)) return completed_ + i + 1;
  }
  return 0;
}

}  // namespace sumbox
