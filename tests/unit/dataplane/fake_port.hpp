#pragma once

#include <doctest/doctest.h>
#include <sys/eventfd.h>

#include <condition_variable>
#include <deque>
#include <set>
#include <thread>

#include "net/host/descriptor.hpp"
#include "net/port.hpp"
#include "tests/unit/dataplane/bare_lane.hpp"

namespace sumbox {

// Like a NIC whose queues take one datagram at a time, and whose hash knows nothing of lanes.
class FakePort final : public Port {
 public:
  FakePort(size_t queues, bool has_descriptors) {
    while (queues_.size() < queues) queues_.emplace_back(*this, has_descriptors);
  }

  void put(Incoming datagram) {
    const std::lock_guard lock(mutex_);
    FakeQueue& queue = queues_[puts_++ % queues_.size()];
    queue.received.push_back(std::move(datagram));
    if (queue.readable) eventfd_write(queue.readable.get(), 1);
  }
  Reply take() {
    std::unique_lock lock(mutex_);
    REQUIRE(has_sent_.wait_for(lock, 60s, [this] { return !sent_.empty(); }));
    Reply reply = std::move(sent_.front());
    sent_.pop_front();
    return reply;
  }
  // Once the cores have stopped.
  size_t threads_that_served(size_t queue) const { return queues_[queue].threads.size(); }

  size_t queue_count() const override { return queues_.size(); }
  Queue& queue(size_t index) override { return queues_[index]; }
  Rate rate() const override { return Rate::unlimited(); }
  size_t backlog_packets() const override { return 64; }
  PortStatistics statistics() const override { return {}; }

 private:
  struct FakeQueue final : Queue {
    FakeQueue(FakePort& of, bool has_descriptor)
        : port(of), readable(has_descriptor ? eventfd(0, EFD_NONBLOCK) : -1) {}

    size_t receive(std::span<Incoming> burst, Time /*now*/) override {
      threads.insert(std::this_thread::get_id());
      const std::lock_guard lock(port.mutex_);
      size_t count = 0;
      for (; count < burst.size() && !received.empty(); received.pop_front()) {
        burst[count++] = std::move(received.front());
      }
      eventfd_t puts = 0;
      if (readable && received.empty()) eventfd_read(readable.get(), &puts);
      return count;
    }
    size_t send(std::span<Outgoing> burst) override {
      const std::lock_guard lock(port.mutex_);
      port.sent_.push_back(read_reply(burst[0]));
      burst[0].payload = {};
      port.has_sent_.notify_one();
      return 1;
    }
    int descriptor() const override { return readable.get(); }

    FakePort& port;
    Descriptor readable;
    std::deque<Incoming> received;
    std::set<std::thread::id> threads;  // with no lock, like the insides of a real queue
  };

  std::mutex mutex_;
  std::condition_variable has_sent_;
  std::deque<FakeQueue> queues_;
  std::deque<Reply> sent_;
  size_t puts_ = 0;
};

}  // namespace sumbox
