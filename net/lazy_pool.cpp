#include "net/lazy_pool.hpp"

#include "base/invariant.hpp"

namespace sumbox {

LazyPool::LazyPool(size_t capacity, size_t buffer_bytes)
    : capacity_(capacity),
      buffer_bytes_(buffer_bytes),
      stride_(round_up(buffer_bytes, kBufferAlignment)),
      table_bytes_(round_up(capacity * sizeof(Block), kBufferAlignment)),
      memory_(Region::lazy(table_bytes_ + capacity * stride_)) {
  ensure(capacity < kNoBlock, "a block's index fits 32 bits");
}

Buffer LazyPool::allocate() {
  if (in_use_ == capacity_) return {};
  uint32_t index = first_free_;
  if (index == kNoBlock) {
    index = first_untouched_++;
  } else {
    first_free_ = blocks()[index].next_free;
  }
  blocks()[index].references = 1;
  ++in_use_;
  std::byte* const start = memory_.data() + table_bytes_ + index * stride_;
  return {*this, &blocks()[index], {start, buffer_bytes_}};
}

void LazyPool::retain(void* block) { ++static_cast<Block*>(block)->references; }

void LazyPool::release(void* block) {
  auto* const freed = static_cast<Block*>(block);
  if (--freed->references > 0) return;
  freed->next_free = std::exchange(first_free_, static_cast<uint32_t>(freed - blocks()));
  --in_use_;
}

bool LazyPool::release_memory() {
  if (in_use_ > 0) return false;
  if (std::exchange(first_untouched_, 0) > 0) memory_.discard();
  first_free_ = kNoBlock;
  return true;
}

}  // namespace sumbox
