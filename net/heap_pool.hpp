#pragma once

#include <atomic>

#include "net/host/region.hpp"
#include "net/port_pool.hpp"

namespace sumbox {

// Buffers in one region of ordinary memory, all of it resident from the start. The buffer freed
// last is handed out first, while it is still in the cache.
class HeapPool final : public PortPool {
 public:
  // Throws a SetupError if the memory is refused.
  HeapPool(size_t capacity, size_t buffer_bytes);

  Buffer allocate() override;
  size_t buffer_bytes() const override { return buffer_bytes_; }
  size_t capacity() const override { return capacity_; }
  std::vector<std::span<std::byte>> regions() const override { return {region_.bytes()}; }

 private:
  struct Block {
    std::atomic<uint32_t> references;
    // While the block is on the free stack: the block below, and the stack's height up to here.
    std::atomic<uint32_t> below;
    std::atomic<uint32_t> height;
  };
  // The version changes with every push and pop, so a stale `below` is never installed.
  struct alignas(8) Top {
    uint32_t index;
    uint32_t version;
  };

  ptrdiff_t handed_out() const override;
  void retain(void* block) override;
  void release(void* block) override;

  size_t capacity_;
  size_t buffer_bytes_;
  size_t stride_;
  Region region_;
  std::vector<Block> blocks_;  // and one more at index capacity_: the floor of the free stack
  alignas(64) std::atomic<Top> top_{Top{0, 0}};
};

}  // namespace sumbox
