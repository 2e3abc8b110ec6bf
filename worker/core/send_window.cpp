#include "worker/core/send_window.hpp"

namespace sumbox {

SendWindow::SendWindow(const Shape& shape, size_t paths)
    : shape_(shape), next_counters_(paths * shape.lanes) {}

uint64_t SendWindow::add(const Chunk& chunk, Payload payload, uint64_t number, uint8_t path) {
  const uint64_t sequence = next();
  entries_.push({.chunk = chunk,
                 .payload = std::move(payload),
                 .number = number,
                 .path = path,
                 .tally = path,
                 .counter = next_counters_[path * shape_.lanes + shape_.lane_of(sequence)]++,
                 .in_flight = true});
  ++in_flight_;
  return sequence;
}

SendWindow::Entry* SendWindow::find(uint64_t sequence) {
  if (sequence < lowest_missing_ || sequence >= next()) return nullptr;
  Entry& entry = entries_[sequence - lowest_missing_];
  return entry.in_flight ? &entry : nullptr;
}

void SendWindow::remove(uint64_t sequence) {
  Entry& entry = entries_[sequence - lowest_missing_];
  entry.payload = {};
  entry.in_flight = false;
  --in_flight_;
  for (; !entries_.empty() && !entries_.front().in_flight; ++lowest_missing_) entries_.pop();
}

void SendWindow::release_payloads() {
  for (size_t index = 0; index < entries_.size(); ++index) entries_[index].payload = {};
}

void SendWindow::shrink_to_fit() {
  entries_.shrink_to_fit();
  resends_.shrink_to_fit();
}

void SendWindow::queue_resend(uint64_t sequence) {
  Entry* const entry = find(sequence);
  if (entry != nullptr && !std::exchange(entry->resend_queued, true)) resends_.push(sequence);
}

void SendWindow::queue_resends(uint8_t lane, uint8_t tally, uint16_t first_counter,
                               uint64_t count) {
  for (uint64_t sequence = lowest_missing_; sequence < next(); ++sequence) {
    const Entry& entry = entries_[sequence - lowest_missing_];
    const uint16_t position = entry.counter - first_counter;
    if (position < count && entry.tally == tally && shape_.lane_of(sequence) == lane)
      queue_resend(sequence);
  }
}

std::optional<uint64_t> SendWindow::next_resend() {
  while (!resends_.empty()) {
    const uint64_t sequence = resends_.pop();
    if (Entry* const entry = find(sequence)) {
      entry->resend_queued = false;
      return sequence;
    }
  }
  return std::nullopt;
}

}  // namespace sumbox
