#include "protocol/rank/stream.hpp"

#include <algorithm>
#include <cstring>

namespace sumbox {

Stream::Stream(const Shape& shape, uint32_t rank, const message::Start& start, Path& path,
               BufferPool& pool)
    : shape_(shape),
      rank_(rank),
      path_(path),
      pool_(pool),
      chunker_(shape, rank),
      window_(shape),
      spacer_(shape, rank, Duration(start.spacing_ns)),
      timer_(rank),
      lanes_(std::min(shape.lanes, shape.window / shape.run), LaneState{.limit = start.limit}) {
  timer_.expect(Duration(start.spacing_ns));
}

Verdict Stream::receive(const Header& header, std::span<const std::byte> payload, Time now) {
  if (header.lane >= lanes_.size()) return Verdict::bad_lane;
  switch (header.type) {
    case PacketType::result:
      return on_result(header, payload, now);
    case PacketType::resend:
    case PacketType::waiting:
      on_answer(header, payload, now);
      return Verdict::accepted;
    case PacketType::gap:
      window_.queue_resends(header.lane, header.counter, header.sequence);
      return Verdict::accepted;
    default:
      return Verdict::bad_type;
  }
}

Verdict Stream::on_result(const Header& header, std::span<const std::byte> payload, Time now) {
  const SendWindow::Entry* entry = window_.find(header.sequence);
  if (entry == nullptr) return Verdict::duplicate;
  if (header.chunk != entry->chunk) return Verdict::bad_chunk;
  if (const std::span<std::byte> destination = entry->destination; !destination.empty()) {
    if (payload.empty()) {
      std::memset(destination.data(), 0, destination.size());
    } else if (payload.size() == destination.size()) {
      std::memcpy(destination.data(), payload.data(), destination.size());
    } else {
      return Verdict::bad_length;
    }
  }

  adopt_pace(header);
  lanes_[header.lane].gaps.arrived(header.counter, header.has(flag::kRepair), now);
  if (header.has(flag::kRepair) && header.has(flag::kMulticast)) path_.missed_multicast(now);

  const bool was_lowest = header.sequence == window_.lowest_missing();
  window_.remove(header.sequence);
  if (was_lowest) {
    chunker_.delivered_below(window_.lowest_missing());
    timer_.restart(now);
    late_ = {};
  }
  return Verdict::accepted;
}

void Stream::on_answer(const Header& header, std::span<const std::byte> payload, Time now) {
  // An answer from further back may be old enough for its counter to have wrapped.
  if (header.sequence + shape_.window < window_.lowest_missing()) return;
  adopt_pace(header);
  lanes_[header.lane].gaps.sent_below(header.counter, now);
  if (header.sequence != window_.lowest_missing()) return;

  if (header.type == PacketType::resend) {
    window_.queue_resend(header.sequence);
    timer_.hurry(now);
  } else if (header.has(flag::kRepair)) {
    timer_.hurry(now);  // the result has been sent, and does not come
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
  lanes_[header.lane].limit = header.limit;
  round_trip_ = std::chrono::microseconds(header.timing.round_trip_us);
  spacer_.set_spacing(spacing);
  timer_.expect(round_trip_ + spacing);
}

uint32_t Stream::limit() const {
  uint32_t limit = shape_.max_in_flight();
  for (const LaneState& lane : lanes_) limit = std::min<uint32_t>(limit, lane.limit);
  // Whatever the box says, a group that may send nothing would never hear that it may again.
  return std::max(limit, 1U);
}

void Stream::poll(Time now, Outbox& outbox) {
  // Repairs go first and outside the limit: the chunks that they complete are what fills it.
  while (!outbox.full()) {
    const std::optional<uint64_t> sequence = window_.next_resend();
    if (!sequence) break;
    send(*sequence, flag::kRepair, now, outbox);
    ++counts_.resent;
  }
  if (window_.in_flight() > 0) ask_for_losses(now, outbox);
  while (!outbox.full() && send_next_chunk(now, outbox)) ++counts_.sent;
  if (window_.in_flight() > 0) path_.maintain(now, outbox);
}

Time Stream::deadline() const {
  return std::min(spacer_.due(), window_.in_flight() > 0 ? timer_.due() : kNever);
}

void Stream::ask_for_losses(Time now, Outbox& outbox) {
  for (size_t lane = 0; lane < lanes_.size(); ++lane) {
    while (!outbox.full()) {
      const auto gap = lanes_[lane].gaps.poll(now, round_trip_);
      if (!gap) break;
      Header request = path_.header(PacketType::gap, lane, now);
      request.counter = gap->first;
      request.sequence = gap->count;
      outbox.push(path_.seal(request));
    }
  }
  if (now < timer_.due() || outbox.full()) return;
  const uint64_t sequence = window_.lowest_missing();
  Header query = path_.header(PacketType::query, shape_.lane_of(sequence), now);
  query.sequence = sequence;
  query.counter = window_.next_counter(query.lane);
  outbox.push(path_.seal(query));
  timer_.asked(now);
}

bool Stream::send_next_chunk(Time now, Outbox& outbox) {
  const bool may_send = window_.has_room() && window_.in_flight() < limit();
  std::optional<Chunker::Piece> piece = may_send ? chunker_.peek() : std::nullopt;
  if (!piece) {
    spacer_.pause();
    return false;
  }
  auto& [chunk, source, destination] = *piece;
  const bool has_payload = !is_all_zero(source);
  // Where only one rank gives, each accounts for its share of that rank's payload.
  const uint64_t bytes = bytes_on_link(kHeaderBytes) +
                         (copies(chunk.kind) ? destination.size() / shape_.ranks
                                             : source.size() * static_cast<size_t>(has_payload));
  if (!spacer_.admits(bytes, now)) return false;

  Buffer copy;
  if (has_payload) {
    copy = pool_.allocate();
    if (!copy) {  // they are all in flight or in the outbox, and either will bring another poll
      spacer_.pause();
      return false;
    }
    copy.truncate(source.size());
    std::memcpy(copy.data(), source.data(), source.size());
  }
  if (copies(chunk.kind) && !source.empty()) {  // the giver needs nothing back
    // In place, its memory may be read-only.
    if (destination.data() != source.data()) std::ranges::copy(source, destination.begin());
    destination = {};
  }

  if (window_.in_flight() == 0) timer_.restart(now);
  const uint64_t sequence = window_.add(chunk, Payload(std::move(copy)), destination);
  chunker_.pop(sequence);
  spacer_.sent(bytes, now);
  send(sequence, 0, now, outbox);
  return true;
}

void Stream::send(uint64_t sequence, uint8_t flags, Time now, Outbox& outbox) {
  const SendWindow::Entry& entry = *window_.find(sequence);
  Header header = path_.header(PacketType::contribution, shape_.lane_of(sequence), now);
  header.flags |= flags;
  header.sequence = sequence;
  header.chunk = entry.chunk;
  header.counter = entry.counter;
  outbox.push(path_.seal(header, entry.payload));
}

}  // namespace sumbox
