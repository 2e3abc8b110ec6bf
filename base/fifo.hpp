#pragma once

#include <algorithm>
#include <bit>
#include <utility>
#include <vector>

namespace sumbox {

// A queue for one thread. Unlike std::deque, it allocates only when it is longer than ever before.
template <class T>
class Fifo {
 public:
  Fifo() = default;
  explicit Fifo(size_t capacity) : items_(std::bit_ceil(capacity)) {}

  bool empty() const { return size_ == 0; }
  size_t size() const { return size_; }
  // Counted from the front. A push may move it.
  T& operator[](size_t index) { return items_[(head_ + index) & (items_.size() - 1)]; }
  const T& operator[](size_t index) const { return items_[(head_ + index) & (items_.size() - 1)]; }
  const T& front() const { return items_[head_]; }

  T& push(T item) {
    if (size_ == items_.size()) reallocate(std::max<size_t>(2 * size_, 4));
    return (*this)[size_++] = std::move(item);
  }
  T pop() {
    --size_;
    return std::move(items_[std::exchange(head_, (head_ + 1) & (items_.size() - 1))]);
  }
  void shrink_to_fit() { reallocate(empty() ? 0 : std::bit_ceil(size_)); }

 private:
  void reallocate(size_t capacity) {
    std::vector<T> items(capacity);
    for (size_t index = 0; index < size_; ++index) items[index] = std::move((*this)[index]);
    items_ = std::move(items);
    head_ = 0;
  }

  std::vector<T> items_;
  size_t head_ = 0;
  size_t size_ = 0;
};

}  // namespace sumbox
