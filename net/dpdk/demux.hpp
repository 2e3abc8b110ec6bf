#pragma once

#include <sys/eventfd.h>

#include <algorithm>
#include <deque>
#include <map>

#include "base/datagram.hpp"
#include "base/setup_error.hpp"
#include "base/units.hpp"
#include "net/host/socket.hpp"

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
    Inbox(Demux& demux, Endpoint endpoint) : demux_(demux) {
      if (!event_) {
        throw SetupError("cannot open a channel (" + errno_text() + "): raise `ulimit -n`");
      }
      entry_ = demux.inboxes_.emplace(endpoint, this);
    }

    Inbox(const Inbox&) = delete;
    Inbox& operator=(const Inbox&) = delete;
    ~Inbox() {
      demux_.waiting_ -= arrivals_.size();
      demux_.inboxes_.erase(entry_);
    }

    bool empty() const { return arrivals_.empty(); }
    size_t take(std::span<Incoming> burst) {
      const size_t count = std::min(burst.size(), arrivals_.size());
      for (Incoming& datagram : burst.first(count)) {
        datagram = std::move(arrivals_.front().datagram);
        latest_arrival_ = arrivals_.front().arrived;
        arrivals_.pop_front();
      }
      demux_.waiting_ -= count;
      set_readable(!arrivals_.empty());
      return count;
    }

    // Readable while datagrams wait.
    int descriptor() const { return event_.get(); }
    Time latest_arrival() const { return latest_arrival_; }

   private:
    friend class Demux;
    struct Arrival {
      Incoming datagram;
      Time arrived;
    };

    void set_readable(bool readable) {
      if (std::exchange(is_readable_, readable) == readable) return;
      eventfd_t count = 1;
      readable ? eventfd_write(event_.get(), count) : eventfd_read(event_.get(), &count);
    }

    Demux& demux_;
    std::multimap<Endpoint, Inbox*>::iterator entry_;
    std::deque<Arrival> arrivals_;
    Descriptor event_{eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)};
    bool is_readable_ = false;
    Time latest_arrival_ = kNever;
  };

  // `pool` gives the buffers for copies of a multicast datagram.
  explicit Demux(BufferPool& pool) : pool_(pool) {}

  bool has_inbox(Endpoint endpoint) const { return inboxes_.contains(endpoint); }

  // `reader` is about to take(), and so need not be told.
  void deliver(Endpoint to, Incoming datagram, Time now, const Inbox* reader) {
    for (auto [entry, end] = inboxes_.equal_range(to); entry != end; ++entry) {
      Inbox& inbox = *entry->second;
      if (waiting_ == kMostWaiting) make_room();
      // A rank decrypts a result in place, so ranks cannot share one buffer.
      Buffer bytes = std::next(entry) == end ? std::move(datagram.bytes) : copy_of(datagram.bytes);
      if (!bytes) continue;
      inbox.arrivals_.push_back({{datagram.from, std::move(bytes)}, now});
      ++waiting_;
      if (&inbox != reader) inbox.set_readable(true);
    }
  }

 private:
  void make_room() {
    const auto waiting_in = [](const auto& entry) { return entry.second->arrivals_.size(); };
    std::ranges::max_element(inboxes_, {}, waiting_in)->second->arrivals_.pop_front();
    --waiting_;
  }

  // Empty if the pool has no buffer for it.
  Buffer copy_of(const Buffer& bytes) {
    Buffer copy = pool_.allocate();
    if (!copy || copy.size() < bytes.size()) return {};
    copy.truncate(bytes.size());
    std::ranges::copy(bytes.bytes(), copy.data());
    return copy;
  }

  BufferPool& pool_;
  std::multimap<Endpoint, Inbox*> inboxes_;
  size_t waiting_ = 0;
};

}  // namespace sumbox::dpdk
