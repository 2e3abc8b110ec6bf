#include "protocol/box/aggregator.hpp"

#include <algorithm>
#include <cstring>

namespace sumbox {
namespace {

constexpr Duration kLongestRoundTrip = 2s;  // an echo that claims more is stale or false

}  // namespace

Aggregator::Aggregator(const plan::Start& plan, uint8_t lane, PathTable& paths, BufferPool& pool)
    : shape_(plan.shape),
      lane_(lane),
      paths_(paths),
      pool_(pool),
      slots_(shape_, lane),
      full_(slots_.size()),
      ready_(slots_.size()),
      gaps_(shape_.ranks),
      congestion_(shape_, plan.pace),
      spacing_ns_(plan.pace.spacing_ns),
      slot_of_counter_(std::bit_ceil(2 * slots_.size())) {}

Aggregator::Outcome Aggregator::receive(Arrival arrival, bool may_resend, Time now,
                                        Outbox& outbox) {
  const Header& header = arrival.header;
  const bool names_chunk =
      header.type == PacketType::contribution || header.type == PacketType::query;
  if (!names_chunk && header.type != PacketType::gap) return {Verdict::bad_type};
  if (names_chunk && shape_.lane_of(header.sequence) != lane_) return {Verdict::bad_lane};

  Exchange exchange{header, now, outbox, paths_.follow(arrival, outbox), may_resend};
  if (header.type == PacketType::contribution) {
    on_contribution(exchange, std::move(arrival.payload));
  } else if (header.type == PacketType::query) {
    on_query(exchange);
  } else {
    on_gap(exchange);
  }
  ask_for_gaps(exchange);
  return exchange.outcome;
}

void Aggregator::on_contribution(Exchange& exchange, Buffer payload) {
  const Header& header = exchange.header;
  Slot& slot = slots_.slot_for(header.sequence);
  const Verdict verdict = exchange.outcome.verdict =
      slots_.store(header, std::move(payload), exchange.now);
  if (verdict == Verdict::disagreement && !disagreement_) {
    disagreement_ = {header.group, {slot.first_rank, header.rank}, {slot.chunk, header.chunk}};
  }
  if (verdict != Verdict::accepted) return;

  const bool is_repair = exchange.outcome.was_lost_before = header.has(flag::kRepair);
  gaps_[header.rank].arrived(header.counter, is_repair, exchange.now);
  if (is_repair) congestion_.lost(header.rank);
  const Duration round_trip = Ticks(to_ticks(exchange.now.time_since_epoch()) - header.timestamp);
  if (header.timestamp != 0 && round_trip < kLongestRoundTrip) {
    congestion_.measured(header.rank, round_trip);
  }
  if (slots_.is_full(slot)) full_.push(&slot);
}

void Aggregator::on_query(Exchange& exchange) {
  const Header& query = exchange.header;
  const Slot& slot = slots_.slot_for(query.sequence);
  const bool is_done = slot.previous && slot.previous->sequence == query.sequence;
  if (!is_done && query.sequence != slot.sequence) {
    exchange.outcome.verdict =
        query.sequence < slot.sequence ? Verdict::duplicate : Verdict::beyond_window;
    return;
  }
  gaps_[query.rank].sent_below(query.counter, exchange.now);
  if (is_done) resend(exchange, *slot.previous);

  // This follows a re-sent result too, since its counter shows the rank what else it has missed.
  const bool never_came = !is_done && !slot.arrived.contains(query.rank);
  Header reply =
      stamped(never_came ? PacketType::resend : PacketType::waiting, query.rank, exchange.now);
  reply.sequence = query.sequence;
  reply.counter = next_counter_;
  if (is_done) reply.flags = flag::kRepair;
  if (is_done || never_came || slots_.is_full(slot)) return answer(exchange, reply);

  exchange.outcome.waited_for = &slot;
  Buffer bitmap = pool_.allocate();
  if (!bitmap) return;
  bitmap.truncate(RankSet::bytes_for(shape_.ranks));
  std::memcpy(bitmap.data(), slots_.missing_from(slot).words.data(), bitmap.size());
  answer(exchange, reply, Payload(std::move(bitmap)));
}

void Aggregator::on_gap(Exchange& exchange) {
  const uint64_t count = std::min<uint64_t>(exchange.header.sequence, shape_.max_in_flight());
  for (uint64_t i = 0; i < count; ++i) {
    const uint16_t counter = exchange.header.counter + i;
    const Slot* slot = slot_of_counter_[counter & (slot_of_counter_.size() - 1)];
    const bool is_kept = slot != nullptr && slot->previous && slot->previous->counter == counter;
    if (is_kept && !resend(exchange, *slot->previous)) return;
  }
}

void Aggregator::ask_for_gaps(Exchange& exchange) {
  const uint16_t rank = exchange.header.rank;
  while (const auto gap = gaps_[rank].poll(exchange.now, congestion_.round_trip())) {
    Header request = stamped(PacketType::gap, rank, exchange.now);
    request.counter = gap->first;
    request.sequence = gap->count;
    answer(exchange, request);
  }
}

bool Aggregator::resend(Exchange& exchange, const Result& result) {
  if (!exchange.may_answer || !exchange.may_resend ||
      exchange.outbox.size() >= kOutboxRoomForAnswers) {
    return false;
  }
  const uint16_t rank = exchange.header.rank;
  const bool was_multicast =
      !result.chunk.is_for_one_rank() && paths_.is_served_by_multicast(paths_.paths()[rank]);
  const uint8_t flags = flag::kRepair | (was_multicast ? flag::kMulticast : 0);
  exchange.outbox.push(unicast(result, rank, flags, exchange.now));
  ++exchange.outcome.resent_results;
  congestion_.lost(rank);
  return true;
}

void Aggregator::answer(Exchange& exchange, const Header& header, const Payload& payload) const {
  if (!exchange.may_answer || exchange.outbox.size() >= kOutboxRoomForAnswers) return;
  exchange.outbox.push(seal(header, paths_.paths()[header.rank].peer, payload));
}

void Aggregator::reduced(Slot& slot, Buffer output) {
  slots_.set_output(slot, std::move(output));
  ready_.push(&slot);
}

const Result& Aggregator::release(Time now) {
  Slot& slot = *ready_.pop();
  congestion_.chunk_completed(now);
  slot_of_counter_[next_counter_ & (slot_of_counter_.size() - 1)] = &slot;
  return slots_.advance(slot, next_counter_++);
}

Header Aggregator::result_header(const Result& result, uint16_t rank, Time now) const {
  Header header = stamped(PacketType::result, rank, now);
  header.sequence = result.sequence;
  header.chunk = result.chunk;
  header.counter = result.counter;
  return header;
}

Outgoing Aggregator::unicast(const Result& result, uint16_t rank, uint8_t flags, Time now) const {
  Header header = result_header(result, rank, now);
  header.flags = flags;
  const Peer& peer = paths_.paths()[rank].peer;
  return result.chunk.is_wanted_by(rank) ? seal(header, peer, result.payload) : seal(header, peer);
}

void Aggregator::set_pace(uint32_t spacing_ns, uint16_t max_in_flight) {
  spacing_ns_ = spacing_ns;
  congestion_.set_most(max_in_flight);
}

Header Aggregator::stamped(PacketType type, uint16_t rank, Time now) const {
  Header header = paths_.header(type, rank);
  header.limit = congestion_.limit();
  header.timestamp = to_ticks(now.time_since_epoch());
  header.timing = {spacing_ns_, static_cast<uint32_t>(congestion_.round_trip() / 1us)};
  return header;
}

}  // namespace sumbox
