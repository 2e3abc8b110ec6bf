// Packet memory: mbufs on a DPDK box, a fixed heap pool elsewhere, leak-checked in the simulator.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <utility>
#include <vector>

namespace sumbox {

inline constexpr size_t kBufferAlignment = 64;

class Buffer;

// A fixed number of equal buffers. Any thread may allocate and release, without a lock.
class BufferPool {
 public:
  virtual ~BufferPool() = default;

  // An aligned buffer of buffer_bytes(), or an empty handle when all are in use.
  virtual Buffer allocate() = 0;

  virtual size_t buffer_bytes() const = 0;
  virtual size_t capacity() const = 0;
  virtual size_t in_use() const = 0;
  // The memory that all buffers lie in, for a GPU to register.
  virtual std::vector<std::span<std::byte>> regions() const = 0;

 private:
  friend class Buffer;
  virtual void retain(void* block) = 0;
  virtual void release(void* block) = 0;
};

// A move-only view of a pool's block, which goes back to the pool with its last view.
class Buffer {
 public:
  Buffer() = default;
  // Takes over one reference to `block`.
  Buffer(BufferPool& pool, void* block, std::span<std::byte> bytes)
      : pool_(&pool), block_(block), bytes_(bytes) {}
  Buffer(Buffer&& other) noexcept { swap(other); }
  Buffer& operator=(Buffer&& other) noexcept {
    Buffer(std::move(other)).swap(*this);
    return *this;
  }
  ~Buffer() {
    if (pool_ != nullptr) pool_->release(block_);
  }

  // Another view of the same bytes. From here on nobody may write to them.
  Buffer share() const {
    if (pool_ == nullptr) return {};
    pool_->retain(block_);
    return {*pool_, block_, bytes_};
  }

  // A view that frees nothing, and must not outlast this one.
  Buffer borrow() const {
    Buffer view;
    view.bytes_ = bytes_;
    return view;
  }

  explicit operator bool() const { return pool_ != nullptr; }
  std::byte* data() const { return bytes_.data(); }
  size_t size() const { return bytes_.size(); }
  std::span<std::byte> bytes() const { return bytes_; }

  void truncate(size_t size) { bytes_ = bytes_.first(size); }
  void drop_front(size_t size) { bytes_ = bytes_.subspan(size); }

  // For a port, which may hand its own pool's blocks to the driver without a copy.
  const BufferPool* pool() const { return pool_; }
  void* block() const { return block_; }

 private:
  void swap(Buffer& other) noexcept {
    std::swap(pool_, other.pool_);
    std::swap(block_, other.block_);
    std::swap(bytes_, other.bytes_);
  }

  BufferPool* pool_ = nullptr;
  void* block_ = nullptr;
  std::span<std::byte> bytes_;
};

}  // namespace sumbox
