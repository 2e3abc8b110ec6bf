#pragma once

#include <span>
#include <vector>

#include "base/datagram.hpp"
#include "base/invariant.hpp"

namespace sumbox {

// Datagrams that wait for a port, oldest first. It allocates only when it is made.
class Outbox {
 public:
  explicit Outbox(size_t capacity) { datagrams_.reserve(capacity); }

  size_t size() const { return datagrams_.size(); }
  bool empty() const { return datagrams_.empty(); }
  size_t room() const { return datagrams_.capacity() - size(); }
  bool full() const { return size() == datagrams_.capacity(); }
  std::span<Outgoing> pending() { return datagrams_; }

  void push(Outgoing datagram) {
    ensure(!full(), "senders look for room in the outbox first");
    datagrams_.push_back(std::move(datagram));
  }
  void drop_front(size_t count) {
    datagrams_.erase(datagrams_.begin(), datagrams_.begin() + count);
  }
  void keep_front(size_t count) { datagrams_.resize(count); }
  void clear() { datagrams_.clear(); }

 private:
  std::vector<Outgoing> datagrams_;
};

}  // namespace sumbox
