#include "worker/core/stream.hpp"

#include <algorithm>
#include <cstring>

namespace sumbox {

Stream::Stream(const Shape& shape, uint32_t rank, const message::Start& start, Rails& rails,
               Journal& journal, size_t part)
    : shape_(shape),
      rails_(rails),
      journal_(journal),
      part_(part),
      window_(shape, rails.path_count()),
      spacer_(shape, rank, Duration(start.spacing_ns)),
      timer_(rank),
      limits_(shape.lanes, start.limit),
      gaps_(limits_.size() * (rails.path_count() + 1)) {
  timer_.expect(Duration(start.spacing_ns));
}

Verdict Stream::receive(const Header& header, std::span<const std::byte> payload, Time arrived,
                        Time now) {
  if (header.lane >= limits_.size()) return Verdict::bad_lane;
  switch (header.type) {
    case PacketType::result:
      return on_result(header, payload, arrived, now);
    case PacketType::resend:
    case PacketType::waiting:
      on_answer(header, payload, now);
      return Verdict::accepted;
    case PacketType::gap:
      window_.queue_resends(header.lane, header.tally, header.counter, header.sequence);
      return Verdict::accepted;
    default:
      return Verdict::bad_type;
  }
}

Verdict Stream::on_result(const Header& header, std::span<const std::byte> payload, Time arrived,
                          Time now) {
  // A packet from further back may be old enough for its counter to have wrapped.
  if (header.sequence + shape_.window < window_.lowest_missing()) return Verdict::duplicate;
  GapTracker& gaps = gaps_for(header);
  gaps.arrived(header.counter, header.has(flag::kRepair), now);
  may_have_gaps_ |= gaps.has_gaps();

  const SendWindow::Entry* entry = window_.find(header.sequence);
  if (entry == nullptr) return Verdict::duplicate;
  if (header.chunk != entry->chunk) return Verdict::bad_chunk;
  if (!journal_.deliver(entry->number, payload)) return Verdict::bad_length;

  adopt_pace(header);
  learn_about_paths(header, *entry, arrived, now);

  const bool was_lowest = header.sequence == window_.lowest_missing();
  window_.remove(header.sequence);
  if (was_lowest) {
    timer_.restart(now);
    late_ = {};
  }
  return Verdict::accepted;
}

void Stream::learn_about_paths(const Header& result, const SendWindow::Entry& entry, Time arrived,
                               Time now) {
  const bool was_multicast = result.tally == kMulticastTally;
  if (result.has(flag::kRepair)) {
    was_multicast ? rails_.multicast().missed(now) : rails_.splitter().lost(result.tally);
  } else if (entry.was_resent) {
    return;  // there is no telling which copy the box took
  } else if (was_multicast) {
    rails_.path(entry.tally).answered();
  } else if (result.path == entry.tally && result.timing.held.is_exact()) {
    rails_.splitter().measured(result.path, arrived - entry.sent - result.timing.held.get(), now);
  }
}

void Stream::on_answer(const Header& header, std::span<const std::byte> payload, Time now) {
  if (header.sequence + shape_.window < window_.lowest_missing()) return;
  adopt_pace(header);
  gaps_for(header).sent_below(header.counter, now);
  may_have_gaps_ = true;
  if (header.type == PacketType::resend) {
    const uint32_t count = header.has(flag::kEvicted) ? limit() : 1;
    for (uint32_t ahead = 0; ahead < count; ++ahead) window_.queue_resend(header.sequence + ahead);
  }
  if (header.sequence != window_.lowest_missing()) return;

  if (header.type == PacketType::resend || header.has(flag::kRepair)) {
    timer_.hurry(now);  // the chunk or its result has been lost
  } else {
    timer_.excuse(now);
    late_ = {};
    if (!payload.empty()) {
      std::memcpy(late_.words.data(), payload.data(), std::min(payload.size(), sizeof late_.words));
    }
  }
}

void Stream::adopt_pace(const Header& header) {
  const Duration spacing(header.timing.spacing_ns);
  limits_[header.lane] = header.limit;
  set_window(header.window);
  round_trip_ = header.timing.round_trip.get();
  spacer_.set_spacing(spacing);
  timer_.expect(round_trip_ + spacing);
}

void Stream::set_window(uint32_t size) {
  window_size_ = std::clamp(size, Shape::kMinWindow, shape_.window);
}

void Stream::on_window(const message::Window& news) {
  set_window(news.window);
  // Not while the group is busy, which would only have to grow these again.
  if (window_size_ > Shape::kMinWindow) return;
  window_.shrink_to_fit();
  journal_.forget(news.completed);
}

uint32_t Stream::limit() const {
  uint32_t limit = Shape::max_in_flight(window_size_);
  limit = std::min(limit, rails_.max_in_flight());
  for (const uint16_t of_lane : limits_) limit = std::min<uint32_t>(limit, of_lane);
  // Whatever the box says, a group that may send nothing would never hear that it may again.
  return std::max(limit, 1U);
}

GapTracker& Stream::gaps_for(const Header& header) {
  const size_t paths = rails_.path_count();
  return gaps_[header.lane * (paths + 1) + std::min<size_t>(header.tally, paths)];
}

void Stream::poll(Time now, Outbox& outbox) {
  if (rails_.maintain(now, round_trip_, outbox)) stranded_from_ = window_.lowest_missing();
  // Repairs go first and outside the limit: the chunks that they complete are what fills it.
  send_repairs(now, outbox);
  if (window_.in_flight() > 0) {
    if (may_have_gaps_) ask_for_gaps(now, outbox);
    ask_for_stranded(now, outbox);
    if (now >= timer_.due() && !outbox.full()) {
      query(window_.lowest_missing(), now, outbox);
      timer_.asked(now);
    }
  }
  for (bool is_first = true; !outbox.full() && send_next_chunk(is_first, now, outbox);
       is_first = false) {
    ++counts_.sent;
  }
  if (busy_at_ != window_.next() && window_.in_flight() + (journal_.has_unsent() ? 1 : 0) > 1) {
    busy_at_ = window_.next();
    is_busy_ = true;
  }
}

Time Stream::deadline() const {
  const Time own = window_.in_flight() > 0
                       ? std::min(spacer_.due_while_results_come(), timer_.due())
                       : spacer_.due();
  return std::min(own, rails_.deadline(round_trip_));
}

void Stream::send_repairs(Time now, Outbox& outbox) {
  while (!outbox.full()) {
    const std::optional<uint64_t> sequence = window_.next_resend();
    if (!sequence) break;
    SendWindow::Entry& entry = *window_.find(*sequence);
    if (!std::exchange(entry.was_resent, true)) rails_.splitter().lost(entry.tally);
    entry.path = rails_.splitter().pick(1, true);
    send(*sequence, flag::kRepair, now, outbox);
    ++counts_.resent;
  }
}

void Stream::ask_for_gaps(Time now, Outbox& outbox) {
  const size_t paths = rails_.path_count();
  const uint8_t path = rails_.splitter().current();
  may_have_gaps_ = false;
  for (size_t index = 0; index < gaps_.size(); ++index) {
    while (!outbox.full()) {
      const auto gap = gaps_[index].poll(now, round_trip_);
      if (!gap) break;
      Header request = rails_.header(PacketType::gap, path, index / (paths + 1), now);
      const size_t tally = index % (paths + 1);
      request.tally = tally < paths ? tally : kMulticastTally;
      request.counter = gap->first;
      request.sequence = gap->count;
      outbox.push(rails_.path(path).seal(request));
    }
    may_have_gaps_ |= gaps_[index].has_gaps();
  }
}

// A query over another path brings the result, or a request for the chunk, or has the result sent
// that way when it is ready.
void Stream::ask_for_stranded(Time now, Outbox& outbox) {
  for (; stranded_from_ < window_.next(); ++stranded_from_) {
    if (outbox.full()) return;
    const SendWindow::Entry* entry = window_.find(stranded_from_);
    if (entry != nullptr && !rails_.splitter().is_usable(entry->path))
      query(stranded_from_, now, outbox);
  }
  stranded_from_ = UINT64_MAX;
}

// It follows the chunk on its path if it can, since overtaking it would look like a loss.
void Stream::query(uint64_t sequence, Time now, Outbox& outbox) {
  SendWindow::Entry& entry = *window_.find(sequence);
  if (!rails_.splitter().is_usable(entry.path) || rails_.splitter().is_desperate())
    entry.path = rails_.splitter().pick(1, true);
  Header query = rails_.header(PacketType::query, entry.path, shape_.lane_of(sequence), now);
  query.sequence = sequence;
  query.counter = window_.next_counter(query.lane, entry.path);
  outbox.push(rails_.path(entry.path).seal(query));
}

bool Stream::send_next_chunk(bool starts_burst, Time now, Outbox& outbox) {
  const bool may_send =
      window_.next() < window_.lowest_missing() + window_size_ && window_.in_flight() < limit();
  const Journal::Entry* const next = may_send ? journal_.peek(part_) : nullptr;
  if (next == nullptr) {
    spacer_.pause();
    return false;
  }
  if (!spacer_.admits(next->chunk, next->paced_bytes, now)) return false;

  // One that is replayed counts as missing even if it has been delivered: other ranks lack it, and
  // if this copy were lost, only this rank's asking would show that.
  if (window_.in_flight() == 0) timer_.restart(now);
  const uint64_t sequence =
      window_.add(next->chunk, rails_.sealer().authenticate(next->payload.share()),
                  journal_.pop(part_), pick_path(starts_burst));
  spacer_.sent(next->paced_bytes, now);
  send(sequence, 0, now, outbox);
  return true;
}

// Long batches save system calls, but every path must have some of what is in flight.
uint8_t Stream::pick_path(bool starts_burst) {
  constexpr uint32_t kLongestBatchBytes = 256 * kKiB;
  Splitter& splitter = rails_.splitter();
  const uint32_t batch = std::clamp<uint32_t>(limit() / (2 * splitter.usable()), 1,
                                              kLongestBatchBytes / shape_.chunk_bytes);
  return splitter.pick(batch, starts_burst);
}

void Stream::send(uint64_t sequence, uint8_t flags, Time now, Outbox& outbox) {
  SendWindow::Entry& entry = *window_.find(sequence);
  entry.sent = now;
  Header header =
      rails_.header(PacketType::contribution, entry.path, shape_.lane_of(sequence), now);
  header.flags |= flags;
  header.sequence = sequence;
  header.window = sequence - window_.lowest_missing();
  header.chunk = entry.chunk;
  header.tally = entry.tally;
  header.counter = entry.counter;
  outbox.push(rails_.path(entry.path).seal(header, entry.payload));
}

}  // namespace sumbox
