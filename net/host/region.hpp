#pragma once

#include <cstddef>
#include <memory>
#include <span>

#include "base/units.hpp"

namespace sumbox {

inline constexpr size_t kPageBytes = 4 * kKiB;
inline constexpr size_t kHugepageBytes = 2 * kMiB;

constexpr size_t round_up(size_t size, size_t unit) { return (size + unit - 1) / unit * unit; }

// Whether this process may pin so much memory.
bool may_lock(size_t bytes);

// Page-aligned memory for packets, which starts as zeros. Making one may throw a SetupError.
class Region {
 public:
  // Transparent hugepages are always asked for. The reserved ones belong to whoever set them aside.
  enum class Hugepages { transparent, reserved_if_free };

  // All of it is resident from the start.
  static Region resident(size_t buffers, size_t buffer_bytes, Hugepages hugepages);
  // Address space that takes memory only where it has been written.
  static Region lazy(size_t bytes);

  std::byte* data() const { return memory_.get(); }
  std::span<std::byte> bytes() const { return {data(), memory_.get_deleter().bytes}; }

  // Asks for hugepages beyond the first 2 MiB, so that a light user never pays for a whole one.
  void prefer_hugepages();
  // Gives all of the memory back to the system. It reads as zeros again.
  void discard();

 private:
  struct Unmap {
    size_t bytes;
    void operator()(std::byte* memory) const;
  };

  bool map(size_t bytes, size_t page_bytes, int flags);
  void advise(int advice, size_t from = 0) const;

  std::unique_ptr<std::byte, Unmap> memory_;
};

}  // namespace sumbox
