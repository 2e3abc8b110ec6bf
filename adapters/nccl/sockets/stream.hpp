#pragma once

#include <sys/uio.h>

#include <span>

#include "base/address.hpp"
#include "net/host/descriptor.hpp"

namespace sumbox::nccl {

enum class Direction : uint8_t { send, receive };

// A TCP socket that is used one way, and never blocks.
struct Stream {
  Descriptor socket;
  Direction direction = Direction::send;
  Ipv4 peer;

  // Moves what it can, and says how many bytes. Throws WorkerError if the peer is lost.
  size_t transfer(std::span<iovec> parts) const;
  size_t transfer(void* data, size_t bytes) const;
};

// With the options that an accepted socket inherits from its listener. Throws WorkerError.
Descriptor open_tcp_socket();

}  // namespace sumbox::nccl
