// The box's side of the protocol, for one group on one lane.
#pragma once

#include <optional>
#include <vector>

#include "base/fifo.hpp"
#include "protocol/box/congestion.hpp"
#include "protocol/box/path_table.hpp"
#include "protocol/box/slot_table.hpp"
#include "protocol/gap_tracker.hpp"

namespace sumbox {

// A slot goes round: receive() fills it, the caller takes it from full() and folds it, reduced()
// puts it in ready(), and release() makes its result, which the caller sends.
class Aggregator {
 public:
  struct Outcome {
    Verdict verdict = Verdict::accepted;
    bool was_lost_before = false;
    uint32_t resent_results = 0;
    const Slot* waited_for = nullptr;  // a rank asked about this slot, which others have not filled
  };

  // `paths` must outlive it.
  Aggregator(const plan::Start& plan, uint8_t lane, PathTable& paths, BufferPool& pool);

  // Answers go to `outbox`, that of the arrival's port. While `may_resend` is false, a rank that
  // asks for a result again is told to wait.
  Outcome receive(Arrival arrival, bool may_resend, Time now, Outbox& outbox);

  Fifo<Slot*>& full() { return full_; }
  void reduced(Slot& slot, Buffer output);
  const Fifo<Slot*>& ready() const { return ready_; }
  const Result& release(Time now);

  Header result_header(const Result& result, uint16_t rank, Time now) const;
  // The result for one rank, with the payload only if that rank wants it.
  Outgoing unicast(const Result& result, uint16_t rank, uint8_t flags, Time now) const;

  void set_pace(uint32_t spacing_ns, uint16_t max_in_flight);
  const Shape& shape() const { return shape_; }
  const SlotTable& slots() const { return slots_; }
  uint16_t limit() const { return congestion_.limit(); }
  // The first that was seen. From then on the group cannot complete that chunk.
  const std::optional<event::Disagreement>& disagreement() const { return disagreement_; }

 private:
  // One arrival on its way through.
  struct Exchange {
    const Header& header;
    Time now;
    Outbox& outbox;
    bool may_answer;
    bool may_resend;
    Outcome outcome;
  };

  void on_contribution(Exchange& exchange, Buffer payload);
  void on_query(Exchange& exchange);
  void on_gap(Exchange& exchange);
  void ask_for_gaps(Exchange& exchange);
  bool resend(Exchange& exchange, const Result& result);
  void answer(Exchange& exchange, const Header& header, const Payload& payload = {}) const;
  Header stamped(PacketType type, uint16_t rank, Time now) const;

  Shape shape_;
  uint8_t lane_;
  PathTable& paths_;
  BufferPool& pool_;
  SlotTable slots_;
  Fifo<Slot*> full_;
  Fifo<Slot*> ready_;
  std::vector<GapTracker> gaps_;  // by rank
  Congestion congestion_;
  uint32_t spacing_ns_;
  uint16_t next_counter_ = 0;
  std::vector<const Slot*> slot_of_counter_;  // of the latest results, to repair gaps from
  std::optional<event::Disagreement> disagreement_;
};

}  // namespace sumbox
