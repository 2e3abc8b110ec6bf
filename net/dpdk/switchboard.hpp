#pragma once

#include <deque>
#include <map>

#include "base/datagram.hpp"
#include "base/units.hpp"
#include "net/host/descriptor.hpp"

namespace sumbox::dpdk {

// Does a kernel's job of sorting one NIC's datagrams into sockets. For one thread at a time.
class Switchboard {
 public:
  // In all mailboxes together. Beyond it the fullest loses its oldest, so that one that nobody
  // reads takes nothing from the others.
  static constexpr size_t kMostWaiting = 2048;

  class Mailbox {
   public:
    // Several may be on one multicast endpoint, and each gets its own copy of every datagram.
    // Throws a SetupError.
    Mailbox(Switchboard& board, Endpoint endpoint);
    Mailbox(const Mailbox&) = delete;
    Mailbox& operator=(const Mailbox&) = delete;
    ~Mailbox();

    bool empty() const { return letters_.empty(); }
    size_t take(std::span<Incoming> burst);
    // Readable while datagrams wait.
    int descriptor() const { return flag_.get(); }
    Time latest_arrival() const { return latest_arrival_; }

   private:
    friend class Switchboard;
    struct Letter {
      Incoming datagram;
      Time arrived;
    };

    void show_flag(bool raised);

    Switchboard& board_;
    std::multimap<Endpoint, Mailbox*>::iterator entry_;
    std::deque<Letter> letters_;
    Descriptor flag_;
    bool flag_is_raised_ = false;
    Time latest_arrival_ = kNever;
  };

  // `pool` gives the buffers for copies of a multicast datagram.
  explicit Switchboard(BufferPool& pool) : pool_(pool) {}

  bool has_mailbox(Endpoint endpoint) const { return mailboxes_.contains(endpoint); }
  // `reader` is about to take(), and so need not be told.
  void deliver(Endpoint to, Incoming datagram, Time now, const Mailbox* reader);

 private:
  void make_room();
  Buffer copy_of(const Buffer& bytes);

  BufferPool& pool_;
  std::multimap<Endpoint, Mailbox*> mailboxes_;
  size_t waiting_ = 0;
};

}  // namespace sumbox::dpdk
