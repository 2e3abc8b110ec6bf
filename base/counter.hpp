#pragma once

#include <atomic>
#include <cstdint>

namespace sumbox {

// A number that one thread writes and any may read. Adding costs no locked instruction.
class Counter {
 public:
  void add(uint64_t amount = 1) { set(get() + amount); }
  void set(uint64_t value) { value_.store(value, std::memory_order_relaxed); }
  uint64_t get() const { return value_.load(std::memory_order_relaxed); }

 private:
  std::atomic<uint64_t> value_{0};
};

}  // namespace sumbox
