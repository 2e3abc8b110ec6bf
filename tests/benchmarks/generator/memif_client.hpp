#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>

#include "net/host/descriptor.hpp"

namespace sumbox::generator {

// The client's end of a memif, whose frames are built and read where they lie. DPDK's own client
// copies each one, and so could send no faster than the server that it is to measure receives.
class MemifClient {
 public:
  static constexpr uint16_t kFrames = 256;  // each way; a longer ring falls out of the cache
  static constexpr uint32_t kFrameBytes = 10240;

  // Throws a SetupError.
  explicit MemifClient(const std::string& socket_path);

  // A frame keeps its bytes from one turn of the ring to the next.
  std::span<std::byte> frame(uint16_t index) { return shared_->frames_out[index]; }
  uint16_t next_frame() const { return queued_ % kFrames; }
  bool has_room() const { return queued_ - taken_ < kFrames; }
  bool is_drained() const { return queued_ == taken_; }
  void queue(size_t bytes) { shared_->out.descriptors[queued_++ % kFrames].length = bytes; }
  // Shows the server what is queued, and sees how far it has come.
  void flush();
  uint64_t frames_taken() const { return taken_; }

  // Calls `take` with each frame that has come, and says whether any had.
  template <class Take>
  bool receive(Take take) {
    Ring& ring = shared_->in;
    const uint16_t tail = ring.tail.load(std::memory_order_acquire);
    if (received_ == tail) return false;
    for (; received_ != tail; ++received_) {
      FrameDescriptor& descriptor = ring.descriptors[received_ % kFrames];
      take(std::span<const std::byte>(shared_->frames_in[received_ % kFrames], descriptor.length));
      descriptor.length = kFrameBytes;
    }
    ring.head.store(received_ + kFrames, std::memory_order_release);
    return true;
  }

 private:
  // These two are laid out as version 2 of the protocol has them.
  struct FrameDescriptor {
    uint16_t flags, region;
    uint32_t length, offset, metadata;
  };
  struct Ring {
    uint32_t cookie;
    uint16_t flags;
    std::atomic<uint16_t> head;              // the client's
    alignas(64) std::atomic<uint16_t> tail;  // the server's
    alignas(64) FrameDescriptor descriptors[kFrames];
  };
  struct Shared {
    Ring out, in;
    std::byte frames_out[kFrames][kFrameBytes], frames_in[kFrames][kFrameBytes];
  };
  struct Unmap {
    void operator()(Shared* shared) const;
  };

  void shake_hands(const Descriptor& memory) const;

  Descriptor socket_;
  std::unique_ptr<Shared, Unmap> shared_;
  uint64_t queued_ = 0;
  uint64_t taken_ = 0;
  uint16_t received_ = 0;
};

}  // namespace sumbox::generator
