#pragma once

#include <atomic>
#include <bit>
#include <optional>
#include <vector>

namespace sumbox {

// A bounded queue from one thread to one other, with no lock. DPDK's ring would do, but a box with
// only socket ports, and the simulator, run without DPDK.
template <class T>
class Ring {
 public:
  explicit Ring(size_t capacity) : items_(std::bit_ceil(capacity)) {}

  // Leaves `item` alone if the ring is full.
  bool push(T&& item) {
    const size_t tail = tail_.load(std::memory_order_relaxed);
    if (tail - head_.load(std::memory_order_acquire) == items_.size()) return false;
    items_[tail & (items_.size() - 1)] = std::move(item);
    tail_.store(tail + 1, std::memory_order_release);
    return true;
  }

  // The oldest item, or null. It stays in the ring until pop().
  T* front() {
    const size_t head = head_.load(std::memory_order_relaxed);
    if (head == tail_.load(std::memory_order_acquire)) return nullptr;
    return &items_[head & (items_.size() - 1)];
  }
  T pop() {
    const size_t head = head_.load(std::memory_order_relaxed);
    T item = std::move(items_[head & (items_.size() - 1)]);
    head_.store(head + 1, std::memory_order_release);
    return item;
  }

 private:
  std::vector<T> items_;
  alignas(64) std::atomic<size_t> head_{0};
  alignas(64) std::atomic<size_t> tail_{0};
};

}  // namespace sumbox
