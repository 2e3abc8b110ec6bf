#pragma once

#include <array>
#include <vector>

#include "dataplane/lane/batcher.hpp"
#include "dataplane/lane/ring.hpp"

namespace sumbox {

// Takes a lane's datagrams in and puts its results out. It does no I/O and reads no clock: a Core
// runs it in production, and the simulator runs the very same code.
class Lane {
 public:
  struct Command {
    enum class Verb : uint8_t { open, start, set_window, retire } verb = Verb::open;
    LaneGroup* group = nullptr;
  };

  // The most buffers that a lane holds beyond its groups' reservations.
  static size_t spare_buffers(size_t ports);

  Lane(uint8_t index, size_t ports, Engine& engine, BufferPool& pool);

  // For the control thread. A rank that hears of a command after this finds it carried out.
  void command(Command command);
  Ring<Event>& events() { return events_; }
  NoteCarrier& notes() { return notes_; }
  uint64_t drops(Verdict cause) const { return drops_[static_cast<size_t>(cause)].get(); }
  uint64_t failed_batches() const { return batcher_.failed_batches(); }

  // The rest is for the lane's own thread.
  void receive(uint8_t port, Incoming datagram, Time now);
  // Reduces and releases what it can, and says whether it did anything.
  bool advance(Time now);
  // When advance() will have work even if nothing arrives.
  Time deadline() const;

  Outbox& outbox(uint8_t port) { return outboxes_[port]; }
  bool has_groups() const { return group_count_ > 0; }
  // When it last took part of a collective so small that a wake-up would be much of its time.
  Time last_small_collective() const { return last_small_collective_; }
  void count(Verdict cause, uint64_t packets = 1) {
    drops_[static_cast<size_t>(cause)].add(packets);
  }

 private:
  void take_commands();
  static void follow_window(LaneGroup& group);
  Verdict classify(std::span<std::byte> datagram, Header& header) const;
  Verdict deliver(LaneGroup& group, Arrival arrival, Time now);
  static void account(LaneGroup& group, uint16_t rank, const Aggregator::Outcome& outcome,
                      Time now);
  void mark_busy(LaneGroup& group);
  // Says whether the group can leave the busy list, and if it is retiring lets go of it.
  bool settle(LaneGroup& group);
  void report(const Event& event);

  uint8_t index_;
  Ring<Command> commands_;
  Ring<Event> events_;
  std::vector<LaneGroup*> groups_;  // by id
  size_t group_count_ = 0;
  Time last_small_collective_{};
  std::vector<LaneGroup*> busy_;  // those with slots to reduce or to release, or on their way out
  Batcher batcher_;
  NoteCarrier notes_;
  std::vector<Outbox> outboxes_;  // by port
  std::array<Counter, kVerdictNames.size()> drops_;
};

}  // namespace sumbox
