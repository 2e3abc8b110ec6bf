#pragma once

#include <algorithm>
#include <array>
#include <memory>

#include "net/lazy_pool.hpp"
#include "net/nic.hpp"
#include "worker/runtime/poller.hpp"

namespace sumbox {

// A channel with buffers of its own, so that any one thread can receive from it.
class ChannelReader {
 public:
  // `open` makes the channel from a pool.
  ChannelReader(size_t datagram_bytes, const auto& open)
      : pool_(Queue::kBurst + Nic::kSpareBuffers, datagram_bytes), channel_(open(pool_)) {}

  Channel* channel() const { return channel_.get(); }

  // The caller moves the datagrams out of burst() before it receives again.
  void receive(Time now) {
    count_ = channel_->receive(burst_, now);
    if (count_ == 0) return;
    // Without this, the time that a busy host takes to schedule this thread would look like a queue
    // in the network.
    const Time stamp = channel_->latest_arrival();
    const Time arrived = stamp == kNever ? now : std::min(stamp, clock_now());
    for (Incoming& datagram : burst()) datagram.arrived = arrived;
  }
  std::span<Incoming> burst() { return std::span(burst_).first(count_); }

  // False if some buffer is still in use.
  bool release_memory() {
    channel_->release_memory();
    return pool_.release_memory();
  }

 private:
  LazyPool pool_;
  std::unique_ptr<Channel> channel_;
  std::array<Incoming, Queue::kBurst> burst_;
  size_t count_ = 0;
};

}  // namespace sumbox
