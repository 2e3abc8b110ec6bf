#pragma once

#include <algorithm>
#include <cstring>

#include "base/datagram.hpp"
#include "base/invariant.hpp"

namespace sumbox::sim {

// Every buffer is its own allocation, so a sanitizer sees any use after release.
class CheckedPool final : public BufferPool {
 public:
  CheckedPool(size_t capacity, size_t buffer_bytes)
      : capacity_(capacity), buffer_bytes_(buffer_bytes) {}
  ~CheckedPool() override { ensure(in_use_ == 0, "every buffer has gone back to its pool"); }

  Buffer allocate() override {
    if (in_use_ == capacity_) return {};
    ++in_use_;
    auto* block = new Block{
        .bytes = std::vector<std::byte>(buffer_bytes_ + kBufferAlignment, std::byte{0xa5})};
    const size_t skip = -reinterpret_cast<uintptr_t>(block->bytes.data()) % kBufferAlignment;
    return {*this, block, std::span(block->bytes).subspan(skip, buffer_bytes_)};
  }
  Buffer copy_of(std::span<const std::byte> bytes) {
    Buffer buffer = allocate();
    if (!buffer) return buffer;
    buffer.truncate(std::min(bytes.size(), buffer_bytes_));
    std::copy_n(bytes.begin(), buffer.size(), buffer.data());
    return buffer;
  }

  size_t buffer_bytes() const override { return buffer_bytes_; }
  size_t capacity() const override { return capacity_; }
  size_t in_use() const override { return in_use_; }
  std::vector<std::span<std::byte>> regions() const override { return {}; }

 private:
  struct Block {
    size_t references = 1;
    std::vector<std::byte> bytes;
  };

  void retain(void* block) override { ++static_cast<Block*>(block)->references; }
  void release(void* handle) override {
    auto* block = static_cast<Block*>(handle);
    if (--block->references > 0) return;
    delete block;
    --in_use_;
  }

  size_t capacity_;
  size_t buffer_bytes_;
  size_t in_use_ = 0;
};

inline std::vector<std::byte> flatten(const Outgoing& datagram) {
  std::vector<std::byte> bytes;
  bytes.reserve(datagram.size());
  bytes.insert(bytes.end(), datagram.header.begin(), datagram.header.end());
  bytes.insert(bytes.end(), datagram.payload.data(),
               datagram.payload.data() + datagram.payload.size());
  return bytes;
}

}  // namespace sumbox::sim
