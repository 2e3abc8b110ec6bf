#pragma once

#include <bit>
#include <vector>

#include "base/invariant.hpp"

namespace sumbox {

// A queue of small values for one thread. It allocates only when it is made.
template <class T>
class Fifo {
 public:
  explicit Fifo(size_t capacity) : items_(std::bit_ceil(capacity)) {}

  bool empty() const { return head_ == tail_; }
  size_t size() const { return tail_ - head_; }
  const T& front() const { return items_[head_ & (items_.size() - 1)]; }

  void push(T item) {
    ensure(size() < items_.size(), "a queue has room for all that can wait in it");
    items_[tail_++ & (items_.size() - 1)] = item;
  }
  T pop() { return items_[head_++ & (items_.size() - 1)]; }

 private:
  std::vector<T> items_;
  size_t head_ = 0;
  size_t tail_ = 0;
};

}  // namespace sumbox
