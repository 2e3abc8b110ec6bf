#include "worker/core/stream/send_window.hpp"

#include <bit>

namespace sumbox {

uint64_t SendWindow::lowest_missing() const {
  return runs_.empty() ? next_ : runs_.front().first + std::countr_zero(runs_.front().missing);
}

const SendWindow::Run& SendWindow::add(uint32_t count, uint8_t lane, uint8_t path, Time now) {
  uint16_t& counter = next_counter(lane, path);
  const Run& run =
      runs_.push({next_, count, lane, path, counter, now, UINT64_MAX >> (Run::kMaxChunks - count)});
  counter += count;
  next_ += count;
  in_flight_ += count;
  return run;
}

SendWindow::Run* SendWindow::find(uint64_t sequence) {
  if (sequence < lowest_missing() || sequence >= next_) return nullptr;
  size_t low = 0;  // nearly always the one, since results come in order
  for (size_t high = runs_.size(); sequence >= runs_[low].first + runs_[low].count;) {
    const size_t middle = (low + high) / 2;
    (runs_[middle].first <= sequence ? low : high) = middle;
  }
  Run& run = runs_[low];
  return (run.missing >> (sequence - run.first) & 1) != 0 ? &run : nullptr;
}

void SendWindow::remove(Run& run, uint64_t sequence) {
  run.missing &= ~(uint64_t{1} << (sequence - run.first));
  --in_flight_;
  if (!repairs_.empty()) repairs_.erase(sequence);
  while (!runs_.empty() && runs_.front().missing == 0) runs_.pop();
}

void SendWindow::shrink_to_fit() {
  runs_.shrink_to_fit();
  resends_.shrink_to_fit();
}

SendWindow::Repair& SendWindow::repair(uint64_t sequence) {
  return repairs_.try_emplace(sequence, Repair{find(sequence)->path}).first->second;
}

uint8_t SendWindow::path_of(uint64_t sequence) {
  const auto found = repairs_.find(sequence);
  return found != repairs_.end() ? found->second.path : find(sequence)->path;
}

bool SendWindow::was_resent(uint64_t sequence) const {
  const auto found = repairs_.find(sequence);
  return found != repairs_.end() && found->second.was_resent;
}

void SendWindow::queue_resend(uint64_t sequence) {
  if (find(sequence) != nullptr && !std::exchange(repair(sequence).is_queued, true))
    resends_.push(sequence);
}

void SendWindow::queue_resends(uint8_t lane, uint8_t path, uint16_t first_counter, uint64_t count) {
  for (size_t index = 0; index < runs_.size(); ++index) {
    const Run& run = runs_[index];
    if (run.lane != lane || run.path != path) continue;
    for (uint64_t sequence = run.first; sequence < run.first + run.count; ++sequence) {
      const uint16_t position = run.counter_of(sequence) - first_counter;
      if (position < count) queue_resend(sequence);
    }
  }
}

std::optional<uint64_t> SendWindow::next_resend() {
  while (!resends_.empty()) {
    const auto found = repairs_.find(resends_.pop());
    if (found == repairs_.end()) continue;  // its result has come since
    found->second.is_queued = false;
    return found->first;
  }
  return std::nullopt;
}

}  // namespace sumbox
