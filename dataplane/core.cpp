#include "dataplane/core.hpp"

#include <algorithm>
#include <bitset>

#include "base/port_settings.hpp"
#include "dataplane/fan_out.hpp"
#include "net/ports.hpp"

namespace sumbox {
namespace {

constexpr Duration kSpin = 100us;
constexpr Duration kShortestNap = 20us;
constexpr Duration kLongestNapWithGroups = 1ms;
constexpr Duration kLongestNap = 10ms;  // only ARP and ping wait for this one
// A port that takes nothing for this long is down, and must not hold on to the groups' results.
constexpr Duration kStuckPort = 200ms;

}  // namespace

size_t Core::spare_buffers(size_t cores) {
  return Queue::kBurst + (cores - 1) * Inbox::capacity(cores) * 9 / 8;
}

Core::Core(size_t index, size_t cores, Lane& lane, std::span<const std::unique_ptr<Port>> ports,
           bool owns_cpu)
    : index_(index), lane_(lane), owns_cpu_(owns_cpu) {
  for (const std::unique_ptr<Port>& port : ports) {
    Queue* queue = index < port->queue_count() ? &port->queue(index) : nullptr;
    ports_.push_back({queue, index % port->queue_count()});
    if (queue == nullptr) continue;
    must_poll_ |= queue->descriptor() < 0;
    if (queue->descriptor() >= 0) doorbell_.watch(queue->descriptor());
  }
  for (size_t core = 0; core < cores; ++core) {
    inboxes_.push_back(std::make_unique<Inbox>(cores));
  }
}

void Core::run(All cores, const std::stop_token& stop) {
  const std::stop_callback wake_on_stop(stop, [this] { wake(); });
  Time last_work = std::chrono::steady_clock::now();
  while (!stop.stop_requested()) {
    const Time now = std::chrono::steady_clock::now();
    bool worked = receive(cores, now);
    worked |= take_handed_over(now);
    worked |= lane_.advance(now);
    worked |= send(cores, now);
    if (worked) {
      last_work = now;
    } else {
      rest(now - last_work, now);
    }
  }
}

bool Core::receive(All cores, Time now) {
  bool received = false;
  std::bitset<kMaxLanes> to_wake;
  for (size_t port = 0; port < ports_.size(); ++port) {
    if (ports_[port].queue == nullptr) continue;
    const size_t count = ports_[port].queue->receive(burst_, now);
    received |= count > 0;
    for (Incoming& datagram : std::span(burst_).first(count)) {
      const size_t lane = claimed_lane(datagram.bytes.bytes());
      if (lane == index_ || lane >= cores.size()) {
        lane_.receive(port, std::move(datagram), now);
      } else if (cores[lane]->inboxes_[index_]->received.push(
                     {static_cast<uint8_t>(port), std::move(datagram)})) {
        to_wake.set(lane);
      } else {
        lane_.count(Verdict::overloaded);
      }
    }
  }
  for (size_t core = 0; core < cores.size(); ++core) {
    if (to_wake[core]) cores[core]->wake();
  }
  return received;
}

bool Core::take_handed_over(Time now) {
  bool took = false;
  for (const std::unique_ptr<Inbox>& inbox : inboxes_) {
    for (size_t i = 0; i < Queue::kBurst && inbox->received.front() != nullptr; ++i) {
      auto [port, datagram] = inbox->received.pop();
      lane_.receive(port, std::move(datagram), now);
      took = true;
    }
    while (const OnPort<Outgoing>* next = inbox->to_send.front()) {
      Outbox& outbox = lane_.outbox(next->port);
      // Half, so that this core's own lane still finds the outbox shallow.
      if (outbox.size() >= kShallowOutbox / 2) break;
      outbox.push(inbox->to_send.pop().datagram);
      took = true;
    }
  }
  return took;
}

bool Core::send(All cores, Time now) {
  bool sent_any = false;
  for (size_t port = 0; port < ports_.size(); ++port) {
    PortState& state = ports_[port];
    Outbox& outbox = lane_.outbox(port);
    size_t sent = 0;
    if (!outbox.empty()) {
      sent = state.queue != nullptr ? state.queue->send(outbox.pending())
                                    : hand_over(port, *cores[state.sender]);
      outbox.drop_front(sent);
    }
    if (sent > 0 || outbox.empty()) {
      state.last_sent = now;
    } else if (now - state.last_sent > kStuckPort) {
      lane_.count(Verdict::overloaded, outbox.size());
      outbox.clear();
    }
    sent_any |= sent > 0;
  }
  return sent_any;
}

size_t Core::hand_over(uint8_t port, Core& sender) {
  size_t taken = 0;
  for (Outgoing& datagram : lane_.outbox(port).pending()) {
    OnPort<Outgoing> item{port, std::move(datagram)};
    if (!sender.inboxes_[index_]->to_send.push(std::move(item))) {
      datagram = std::move(item.datagram);  // NOLINT(bugprone-use-after-move): the push failed
      break;
    }
    ++taken;
  }
  sender.wake();
  return taken;
}

// The longer nothing has happened, the longer the nap: an eighth more delay, for next to no CPU.
void Core::rest(Duration idle, Time now) {
  if (owns_cpu_ && idle < kSpin) return;
  Duration nap = kLongestQueueSleep;
  if (must_poll_) {
    nap = std::clamp(idle / 8, kShortestNap,
                     lane_.has_groups() ? kLongestNapWithGroups : kLongestNap);
  }
  for (size_t port = 0; port < ports_.size(); ++port) {
    if (!lane_.outbox(port).empty()) nap = kShortestNap;
  }
  if (const Time deadline = lane_.deadline(); deadline < now + nap) {
    nap = std::max(deadline - now, kShortestNap);
  }
  doorbell_.sleep_for(nap);
}

}  // namespace sumbox
