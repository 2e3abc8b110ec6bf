#include "worker/core/chunker.hpp"

#include <algorithm>

#include "base/units.hpp"
#include "protocol/rounding.hpp"

namespace sumbox {

Ticket Chunker::post(const Request& request) {
  Pending& pending = pending_.emplace_back(Pending{request});
  Chunk& chunk = pending.request.collective;
  chunk.ordinal = posted() % kRoundedBit;
  if (is_half(request.wire)) {
    chunk.ordinal |= kRoundedBit;
    chunk.input = chunk.output = request.wire;
  }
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
    const size_t size = bytes_in_memory(chunk, size_of(type));
    return buffer.subspan(first * size, elements * size);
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
  // Even an empty collective has had a chunk by now, so that ranks who disagree about it find out.
  if (!shape_.is_last(chunk)) {
    offset_ = offset_after(chunk);
    return;
  }
  pending.last_sequence = sequence;
  ++fully_cut_;
  offset_ = 0;
  must_follow_.reset();
}

// Blocks take turns, a stripe at a time. If each went whole, an all-gather would fill one rank's
// link after another, and always hold up a reduce-scatter that runs beside it.
uint64_t Chunker::offset_after(const Chunk& chunk) const {
  constexpr uint32_t kStripeBytes = 32 * kKiB;  // enough for the kernel to batch small packets
  const uint64_t elements = shape_.elements_in(chunk);
  if (!has_blocks(chunk.kind)) return chunk.offset + elements;

  const uint64_t per_chunk =
      shape_.chunk_bytes / std::max(size_of(chunk.input), size_of(chunk.output));
  const uint64_t stripe = per_chunk * std::max(kStripeBytes / shape_.chunk_bytes, 1U);
  const uint64_t start = chunk.offset % chunk.count;
  const uint64_t end = start + elements;
  if (end < chunk.count && end % stripe != 0) return chunk.offset + elements;
  const uint64_t next_block = chunk.owner() + 1;
  return next_block < shape_.ranks ? next_block * chunk.count + start / stripe * stripe : end;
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
