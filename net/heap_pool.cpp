#include "net/heap_pool.hpp"

#include "base/invariant.hpp"

namespace sumbox {

HeapPool::HeapPool(size_t capacity, size_t buffer_bytes)
    : capacity_(capacity),
      buffer_bytes_(buffer_bytes),
      stride_(round_up(std::max<size_t>(buffer_bytes, 1), kBufferAlignment)),
      region_(Region::resident(capacity, stride_, Region::Hugepages::transparent)),
      blocks_(capacity + 1) {
  ensure(capacity < UINT32_MAX, "a block's index fits 32 bits");
  for (size_t i = 0; i < capacity; ++i) {
    blocks_[i].below.store(i + 1, std::memory_order_relaxed);
    blocks_[i].height.store(capacity - i, std::memory_order_relaxed);
  }
}

Buffer HeapPool::allocate() {
  Top top = top_.load(std::memory_order_acquire);
  Top next{};
  do {
    if (top.index == capacity_) return {};
    next = {blocks_[top.index].below.load(std::memory_order_relaxed), top.version + 1};
  } while (!top_.compare_exchange_weak(top, next, std::memory_order_acquire));

  Block& block = blocks_[top.index];
  block.references.store(1, std::memory_order_relaxed);
  return {*this, &block, region_.bytes().subspan(top.index * stride_, buffer_bytes_)};
}

void HeapPool::retain(void* block) {
  static_cast<Block*>(block)->references.fetch_add(1, std::memory_order_relaxed);
}

void HeapPool::release(void* block) {
  Block& freed = *static_cast<Block*>(block);
  // A sole owner, the usual case, races with nobody and can skip the locked instruction.
  if (freed.references.load(std::memory_order_acquire) != 1 &&
      freed.references.fetch_sub(1, std::memory_order_acq_rel) != 1) {
    return;
  }
  const auto index = static_cast<uint32_t>(&freed - blocks_.data());
  Top top = top_.load(std::memory_order_acquire);
  do {
    freed.below.store(top.index, std::memory_order_relaxed);
    freed.height.store(blocks_[top.index].height.load(std::memory_order_relaxed) + 1,
                       std::memory_order_relaxed);
  } while (!top_.compare_exchange_weak(top, {index, top.version + 1}, std::memory_order_acq_rel));
}

ptrdiff_t HeapPool::handed_out() const {
  const Top top = top_.load(std::memory_order_acquire);
  return static_cast<ptrdiff_t>(capacity_) -
         blocks_[top.index].height.load(std::memory_order_relaxed);
}

}  // namespace sumbox
