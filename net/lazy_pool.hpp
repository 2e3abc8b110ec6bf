#pragma once

#include "base/buffer.hpp"
#include "net/host/region.hpp"

namespace sumbox {

// A rank's packet buffers, which take memory only once they are written. The buffer freed last is
// handed out first, so the memory is that of the most buffers in use at once.
//
// Unlike HeapPool it is for one thread at a time, and so needs no locked instruction: a group's
// lock guards it anyway.
class LazyPool final : public BufferPool {
 public:
  // Throws a SetupError if the address space is refused.
  LazyPool(size_t capacity, size_t buffer_bytes);

  Buffer allocate() override;
  size_t buffer_bytes() const override { return buffer_bytes_; }
  size_t capacity() const override { return capacity_; }
  size_t in_use() const override { return in_use_; }
  std::vector<std::span<std::byte>> regions() const override { return {memory_.bytes()}; }

  void prefer_hugepages() { memory_.prefer_hugepages(); }
  // Gives all of its memory back to the system. False, with no effect, while any buffer is in use.
  bool release_memory();

 private:
  // These lie apart from the buffers, so that a buffer that is only held ready takes no page.
  struct Block {
    uint32_t references;
    uint32_t next_free;
  };
  static constexpr uint32_t kNoBlock = UINT32_MAX;

  Block* blocks() const { return reinterpret_cast<Block*>(memory_.data()); }
  void retain(void* block) override;
  void release(void* block) override;

  size_t capacity_;
  size_t buffer_bytes_;
  size_t stride_;
  size_t table_bytes_;
  Region memory_;  // the table of blocks, and then the buffers

  size_t in_use_ = 0;
  uint32_t first_free_ = kNoBlock;
  uint32_t first_untouched_ = 0;  // the blocks from here on are free too, and on no list
};

}  // namespace sumbox
