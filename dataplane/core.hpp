#pragma once

#include <array>
#include <memory>
#include <stop_token>
#include <vector>

#include "dataplane/doorbell.hpp"
#include "dataplane/lane.hpp"
#include "net/port.hpp"

namespace sumbox {

// The loop of one thread: it moves datagrams between its queues and its lane. Those for another
// lane, or for a port on which it has no queue, go to the core that can deal with them.
class Core {
 public:
  using All = std::span<const std::unique_ptr<Core>>;

  // The most buffers that one core holds outside its lane.
  static size_t spare_buffers(size_t cores);

  // A core that `owns_cpu` spins for a moment before it sleeps.
  Core(size_t index, size_t cores, Lane& lane, std::span<const std::unique_ptr<Port>> ports,
       bool owns_cpu);

  void run(All cores, const std::stop_token& stop);
  void wake() { doorbell_.ring(); }

 private:
  template <class Datagram>
  struct OnPort {
    uint8_t port = 0;
    Datagram datagram{};
  };
  // From one other core to this one.
  struct Inbox {
    static size_t capacity(size_t cores) {
      return std::max<size_t>(std::bit_floor(2048 / cores), 64);
    }
    explicit Inbox(size_t cores) : received(capacity(cores)), to_send(capacity(cores) / 8) {}
    Ring<OnPort<Incoming>> received;
    Ring<OnPort<Outgoing>> to_send;
  };
  struct PortState {
    Queue* queue;      // null if the port has fewer queues than the box has cores
    size_t sender;     // the core that sends this one's datagrams: itself, if it has a queue
    Time last_sent{};  // or last had nothing to send
  };

  bool receive(All cores, Time now);
  bool take_handed_over(Time now);
  bool send(All cores, Time now);
  size_t hand_over(uint8_t port, Core& sender);
  void rest(Duration idle, Time now);

  size_t index_;
  Lane& lane_;
  bool owns_cpu_;
  bool must_poll_ = false;  // some queue cannot wake a sleeper
  std::vector<PortState> ports_;
  std::vector<std::unique_ptr<Inbox>> inboxes_;  // by the core that fills it
  std::array<Incoming, Queue::kBurst> burst_;
  Doorbell doorbell_;
};

}  // namespace sumbox
