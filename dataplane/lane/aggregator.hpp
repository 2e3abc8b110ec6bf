// The box's side of the protocol, for one group on one lane.
#pragma once

#include <optional>
#include <vector>

#include "base/fifo.hpp"
#include "dataplane/lane/congestion.hpp"
#include "dataplane/lane/path_ledger.hpp"
#include "dataplane/lane/path_table.hpp"
#include "dataplane/lane/slot_table.hpp"

namespace sumbox {

// receive() fills a slot, the caller takes it from full() and folds it, reduced() puts it in
// ready(), and after release() the caller sends its result.
class Aggregator {
 public:
  struct Outcome {
    Verdict verdict = Verdict::accepted;
    bool was_lost_before = false;
    uint32_t resent_results = 0;
    const Slot* waited_for = nullptr;  // a rank asked about this slot, which others have not filled
    const Slot* filled = nullptr;      // this arrival was the last that it lacked
  };

  // `paths` and `window` must outlive it.
  Aggregator(const plan::Start& plan, uint8_t lane, PathTable& paths, SharedWindow& window,
             BufferPool& pool);

  // Starts to load what receive() will need. The header may be anything.
  void prefetch(const Header& header);
  // Answers go to `outbox`, that of the arrival's port. While `may_resend` is false, a rank that
  // asks for a result again is told to wait.
  Outcome receive(Arrival arrival, bool may_resend, Time now, Outbox& outbox);

  Fifo<Slot*>& full() { return full_; }
  void reduced(Slot& slot, Buffer output);
  const Fifo<Slot*>& ready() const { return ready_; }
  // Before the next receive(), call deliver() for the slot with every rank.
  Slot& release(Time now);
  // Sends the rank its copy of the result, unless multicast() serves it.
  void deliver(Slot& released, uint16_t rank, std::span<Outbox> outboxes, Time now);
  Outgoing multicast(const Slot& released, const Peer& listeners, Time now) const;

  void set_pace(uint32_t spacing_ns, uint16_t max_in_flight, uint16_t max_window);
  // After the control thread has changed the window. It may free any slot that is not full.
  void follow_window();
  const Shape& shape() const { return shape_; }
  const SlotTable& slots() const { return slots_; }
  const PathLedger& ledger() const { return ledger_; }
  uint32_t limit() const {
    return std::min<uint32_t>(congestion_.limit(), Shape::max_in_flight(slots_.window()));
  }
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
  bool resend(Exchange& exchange, const Slot& slot);
  void answer(Exchange& exchange, Header header, const Payload& payload = {}) const;
  Header stamped(PacketType type, uint16_t rank, Time now) const;
  Header result_header(const Slot& slot, uint16_t rank, Time now) const;
  // The slot's result for one rank, with the payload only if that rank wants it.
  Outgoing unicast(const Slot& slot, Header header);
  void forget_freed();
  uint16_t next_counter(uint16_t rank, uint8_t counter_space);

  Shape shape_;
  uint8_t lane_;
  PathTable& paths_;
  BufferPool& pool_;
  SlotTable slots_;
  Fifo<Slot*> full_;
  Fifo<Slot*> ready_;
  PathLedger ledger_;
  Congestion congestion_;
  uint32_t spacing_ns_;
  uint16_t next_multicast_counter_ = 0;
  Fifo<uint64_t> released_;  // the chunks whose results are kept, in the order that they went
  std::optional<event::Disagreement> disagreement_;
};

}  // namespace sumbox
