#include "group.hpp"

#include <fmt/core.h>

#include "base/setup_error.hpp"

namespace sumbox::generator {

Header LoadGroup::Terms::header(PacketType type, uint16_t rank, uint64_t sequence) const {
  Header header;
  header.type = type;
  header.group = id;
  header.rank = rank;
  header.epoch = epoch;
  header.sequence = sequence;
  header.cookie = cookies[rank];
  return header;
}

LoadGroup::LoadGroup(Terms terms, Cable& cable, bool hears_multicast)
    : sealer_(terms.key, Sealer::Side::rank),
      tags_(cable.tags_of_frames(sealer_)),
      terms_(std::move(terms)),
      hears_multicast_(hears_multicast),
      expected_(terms_.start.window),
      limit_(terms_.start.limit) {
  for (size_t rank = 0; rank < terms_.cookies.size(); ++rank) {
    envelopes_.push_back(Cable::envelope(rank, terms_.port, terms_.start.chunk_bytes));
  }
}

uint64_t LoadGroup::open_chunk() {
  expected(opened_) = {.copies = hears_multicast_ ? 1 : static_cast<uint32_t>(envelopes_.size())};
  return opened_++;
}

Chunk LoadGroup::chunk_at(uint64_t sequence) const {
  constexpr uint64_t kChunksInCollective = 4096;
  const uint64_t elements = terms_.start.chunk_bytes / sizeof(float);
  Chunk chunk;
  chunk.count = kChunksInCollective * elements;
  chunk.offset = sequence % kChunksInCollective * elements;
  chunk.ordinal = sequence / kChunksInCollective;
  return chunk;
}

void LoadGroup::contribute(Cable& cable, uint64_t sequence, uint16_t rank, Time now) {
  Header header = terms_.header(PacketType::contribution, rank, sequence);
  header.chunk = chunk_at(sequence);
  header.lead = sequence - std::min(completed_, sequence);
  header.counter = sequence;  // with one lane and one path
  if (hears_multicast_) header.flags = flag::kMulticast;
  if (box_clock_ahead_) header.timestamp = to_ticks(now.time_since_epoch()) + *box_clock_ahead_;
  expected(sequence).sum += cable.contribute(envelopes_[rank], header, sealer_, tags_);
}

void LoadGroup::check(const Header& header, std::span<std::byte> payload, Time now) {
  if (!sealer_.open(header, payload)) throw SetupError("the box sent a packet with a wrong check");
  Expected& result = expected(header.sequence);
  if (header.type != PacketType::result || header.sequence - completed_ >= in_flight() ||
      result.copies == 0 || header.chunk != chunk_at(header.sequence)) {
    throw SetupError(fmt::format("the box sent a packet of type {} and number {} that was not due",
                                 static_cast<int>(header.type), header.sequence));
  }
  if (payload.size() != terms_.start.chunk_bytes || !result.sum.is_in(payload)) {
    throw SetupError(fmt::format("the sum of chunk {} is wrong", header.sequence));
  }
  --result.copies;
  while (in_flight() > 0 && expected(completed_).copies == 0) ++completed_;
  limit_ = header.limit;
  window_ = header.window;
  box_clock_ahead_ = header.timestamp - to_ticks(now.time_since_epoch());
}

}  // namespace sumbox::generator
