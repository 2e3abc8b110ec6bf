#pragma once

#include <cstddef>
#include <memory>
#include <span>

namespace sumbox {

constexpr size_t round_up(size_t size, size_t unit) { return (size + unit - 1) / unit * unit; }

// Whether this process may pin so much memory.
bool may_lock(size_t bytes);

// Page-aligned memory for packet buffers, all of it resident from the start.
class Region {
 public:
  // Transparent hugepages are always asked for. The reserved ones belong to whoever set them aside.
  enum class Hugepages { transparent, reserved_if_free };

  // Throws a SetupError if the memory is refused.
  Region(size_t buffers, size_t buffer_bytes, Hugepages hugepages);

  std::span<std::byte> bytes() const { return {memory_.get(), memory_.get_deleter().bytes}; }

 private:
  struct Unmap {
    size_t bytes;
    void operator()(std::byte* memory) const;
  };
  using Mapping = std::unique_ptr<std::byte, Unmap>;

  static Mapping map(size_t bytes, size_t page_bytes, int flags);
  static Mapping map_reserved(size_t bytes);

  Mapping memory_;
};

}  // namespace sumbox
