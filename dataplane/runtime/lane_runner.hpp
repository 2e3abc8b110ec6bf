#pragma once

#include <array>
#include <memory>
#include <vector>

#include "dataplane/lane/lane.hpp"
#include "dataplane/runtime/doorbell.hpp"
#include "net/port.hpp"

namespace sumbox {

// Moves datagrams between one lane and its queue on each port. Those for another lane, or for a
// port on which it has no queue, go to the runner that can deal with them.
//
// It belongs to one core at a time. Whatever waits for the lane waits in here, in the queues or in
// the lane itself, so a move to another core leaves nothing behind.
class LaneRunner {
 public:
  using All = std::span<const std::unique_ptr<LaneRunner>>;

  // The most buffers that one runner holds outside its lane.
  static size_t spare_buffers(size_t lanes);

  // There is a doorbell for each core, and a core for each lane. Lane i starts on core i.
  LaneRunner(size_t index, Lane& lane, std::span<const std::unique_ptr<Port>> ports,
             std::span<Doorbell> doorbells);

  // For any thread.
  size_t index() const { return index_; }
  size_t core() const { return core_.load(std::memory_order_relaxed); }
  size_t wanted_core() const { return wanted_core_.load(std::memory_order_relaxed); }
  Duration busy() const { return Duration(busy_ns_.get()); }
  void wake();
  void ask_to_move(size_t core);

  // The rest is for its core. A turn says whether it did anything.
  bool turn(All runners, Time now);
  void count_busy(Duration duration) { busy_ns_.add(duration.count()); }
  void leave_for(size_t core) { core_.exchange(core, std::memory_order_acq_rel); }

  // When a turn will have work even if nothing arrives.
  Time deadline() const;
  bool has_groups() const { return lane_.has_groups(); }
  Time last_small_collective() const { return lane_.last_small_collective(); }
  // Of its queues, with -1 for one that can only be polled.
  std::span<const int> descriptors() const { return descriptors_; }

 private:
  template <class Datagram>
  struct OnPort {
    uint8_t port = 0;
    Datagram datagram{};
  };
  // From one other runner to this one.
  struct Inbox {
    static size_t capacity(size_t lanes) {
      return std::max<size_t>(std::bit_floor(2048 / lanes), 64);
    }
    explicit Inbox(size_t lanes) : received(capacity(lanes)), to_send(capacity(lanes) / 8) {}
    Ring<OnPort<Incoming>> received;
    Ring<OnPort<Outgoing>> to_send;
  };
  struct PortState {
    Queue* queue;      // null if the port has fewer queues than the box has lanes
    size_t sender;     // the runner that sends this one's datagrams: itself, if it has a queue
    Time last_sent{};  // or last had nothing to send
  };

  bool receive(All runners, Time now);
  bool take_handed_over(Time now);
  bool send(All runners, Time now);
  size_t hand_over(uint8_t port, LaneRunner& sender);

  size_t index_;
  Lane& lane_;
  std::span<Doorbell> doorbells_;
  std::vector<PortState> ports_;
  std::vector<int> descriptors_;
  std::vector<std::unique_ptr<Inbox>> inboxes_;  // by the runner that fills it
  std::array<Incoming, Queue::kBurst> burst_;
  Counter busy_ns_;
  std::atomic<size_t> wanted_core_;
  alignas(64) std::atomic<size_t> core_;
};

}  // namespace sumbox
