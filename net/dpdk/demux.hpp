#pragma once

#include <deque>
#include <map>

#include "base/datagram.hpp"
#include "base/units.hpp"
#include "net/host/descriptor.hpp"

namespace sumbox::dpdk {

// Sorts one NIC's datagrams into inboxes by destination. For one thread at a time.
class Demux {
 public:
  // In all inboxes together. Beyond it the fullest loses its oldest, so that one that nobody
  // reads takes nothing from the others.
  static constexpr size_t kMostWaiting = 2048;

  class Inbox {
   public:
    // Several may be on one multicast endpoint, and each gets its own copy of every datagram.
    // Throws a SetupError.
    Inbox(Demux& demux, Endpoint endpoint);
    Inbox(const Inbox&) = delete;
    Inbox& operator=(const Inbox&) = delete;
    ~Inbox();

    bool empty() const { return arrivals_.empty(); }
    size_t take(std::span<Incoming> burst);
    // Readable while datagrams wait.
    int descriptor() const { return event_.get(); }
    Time latest_arrival() const { return latest_arrival_; }

   private:
    friend class Demux;
    struct Arrival {
      Incoming datagram;
      Time arrived;
    };

    void set_readable(bool readable);

    Demux& demux_;
    std::multimap<Endpoint, Inbox*>::iterator entry_;
    std::deque<Arrival> arrivals_;
    Descriptor event_;
    bool is_readable_ = false;
    Time latest_arrival_ = kNever;
  };

  // `pool` gives the buffers for copies of a multicast datagram.
  explicit Demux(BufferPool& pool) : pool_(pool) {}

  bool has_inbox(Endpoint endpoint) const { return inboxes_.contains(endpoint); }
  // `reader` is about to take(), and so need not be told.
  void deliver(Endpoint to, Incoming datagram, Time now, const Inbox* reader);

 private:
  void make_room();
  Buffer copy_of(const Buffer& bytes);

  BufferPool& pool_;
  std::multimap<Endpoint, Inbox*> inboxes_;
  size_t waiting_ = 0;
};

}  // namespace sumbox::dpdk
