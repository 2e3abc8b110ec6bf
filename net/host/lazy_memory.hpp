#pragma once

#include <cstddef>

namespace sumbox {

// Address space that takes memory only where it has been written. It starts as zeros.
class LazyMemory {
 public:
  // Throws a SetupError if even the address space is refused.
  explicit LazyMemory(size_t bytes);
  ~LazyMemory();
  LazyMemory(const LazyMemory&) = delete;
  LazyMemory& operator=(const LazyMemory&) = delete;

  std::byte* data() const { return data_; }
  size_t size() const { return size_; }

  // Asks for hugepages beyond the first 2 MiB, so that a light user never pays for a whole one.
  void prefer_hugepages();
  // Gives all of the memory back to the system. It reads as zeros again.
  void discard();

 private:
  std::byte* data_;
  size_t size_;
};

}  // namespace sumbox
