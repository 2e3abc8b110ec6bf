#include "worker/core/journal.hpp"

#include <algorithm>
#include <cstring>

#include "protocol/rounding.hpp"

namespace sumbox {

Journal::Journal(const Shape& shape, uint32_t rank, BufferPool& pool)
    : shape_(shape), pool_(pool), chunker_(shape, rank), most_entries_(copies_for(shape.window)) {}

void Journal::deal(uint64_t from, std::span<const uint32_t> weights) {
  parts_.clear();
  for (const uint32_t weight : weights) parts_.push_back({weight});
  for (uint64_t number = from; number < next_; ++number) assign(number);
}

void Journal::forget(Ticket completed_everywhere) {
  if (completed_everywhere != posted() || completed() != posted() || has_unsent()) return;
  entries_ = {};
  for (Part& part : parts_) part.unsent = {};
}

// Smooth weighted round-robin, in integers, so that every rank deals alike.
void Journal::assign(uint64_t number) {
  int64_t total = 0;
  for (Part& part : parts_) {
    part.credit += part.weight;
    total += part.weight;
  }
  Part& richest = *std::ranges::max_element(parts_, {}, &Part::credit);
  richest.credit -= total;
  richest.unsent.push(number);
}

bool Journal::has_unsent() const {
  return chunker_.has_uncut() ||
         std::ranges::any_of(parts_, [](const Part& part) { return !part.unsent.empty(); });
}

const Journal::Entry* Journal::peek(size_t part) {
  const Fifo<uint64_t>& unsent = parts_[part].unsent;
  while (unsent.empty()) {
    if (!cut_next()) return nullptr;
  }
  return &entry_of(unsent.front());
}

// In a replay one box may be far behind another, and still need the copy that would go next.
bool Journal::has_room() const {
  return next_ < lowest_missing_ + shape_.window &&
         std::ranges::all_of(parts_, [this](const Part& part) {
           return part.unsent.empty() || next_ < part.unsent.front() + most_entries_;
         });
}

bool Journal::cut_next() {
  std::optional<Chunker::Piece> piece = has_room() ? chunker_.peek() : std::nullopt;
  if (!piece) return false;
  auto& [chunk, source, destination] = *piece;
  const size_t payload_bytes = is_all_zero(source) ? 0 : bytes_in_payload(chunk, source.size());

  if (entries_.size() == most_entries_) entries_.pop();
  Buffer copy;
  if (payload_bytes > 0) {
    copy = pool_.allocate();
    if (!copy) return false;  // an old one is still being sent, which will bring another poll
    copy.truncate(payload_bytes);
    pack(chunk, source, copy.data());
  }
  // Where only one rank gives, each accounts for its share of that rank's payload.
  const auto paced_bytes = static_cast<uint32_t>(
      bytes_on_link(copies(chunk.kind) ? kHeaderBytes + destination.size() / shape_.ranks
                                       : kHeaderBytes + payload_bytes));
  if (copies(chunk.kind) && !source.empty()) {  // the giver needs nothing back
    // In place, its memory may be read-only.
    if (destination.data() != source.data()) std::ranges::copy(source, destination.begin());
    destination = {};
  }
  entries_.push({chunk, std::move(copy), destination, paced_bytes});
  chunker_.pop(next_);
  assign(next_++);
  return true;
}

bool Journal::deliver(uint64_t number, std::span<const std::byte> result) {
  if (number < lowest_missing_ || entry_of(number).is_delivered) return true;
  Entry& entry = entry_of(number);
  if (const std::span<std::byte> destination = entry.destination; !destination.empty()) {
    if (result.empty()) {
      std::memset(destination.data(), 0, destination.size());
    } else if (result.size() == bytes_in_payload(entry.chunk, destination.size())) {
      unpack(entry.chunk, result, destination.data());
    } else {
      return false;
    }
  }
  entry.is_delivered = true;
  while (lowest_missing_ < next_ && entry_of(lowest_missing_).is_delivered) ++lowest_missing_;
  chunker_.delivered_below(lowest_missing_);
  return true;
}

}  // namespace sumbox
