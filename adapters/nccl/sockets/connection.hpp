#pragma once

#include <array>
#include <atomic>
#include <deque>
#include <vector>

#include "adapters/nccl/sockets/stream.hpp"
#include "adapters/nccl/sockets/stripe_thread.hpp"

namespace sumbox::nccl {

// Carries messages one way between two ranks, in order. The main socket has each one's length, and
// then its bytes, unless those are striped over the other sockets.
//
// One thread calls at a time, and calls throw WorkerError on failure.
class Connection {
 public:
  struct Request {
    Connection* connection = nullptr;  // null while it is free
    std::byte* data = nullptr;
    uint32_t capacity = 0;
    uint32_t length = 0;  // a receiver learns it from the sender
    // The stripes that have yet to move, and one more until the main socket has done its part.
    std::atomic<uint32_t> unfinished = 0;
  };

  // The first stream is the main one, and `threads` share the others evenly.
  Connection(std::vector<Stream> streams, size_t threads);

  // Null if too many are pending.
  Request* post(void* data, uint32_t bytes);
  // Never waits. If the request is done, this also frees it.
  bool finish(Request& request);

 private:
  bool advance(Request& request);
  size_t bytes_on_main(const Request& request) const;
  void stripe(Request& request);

  const Stream main_;
  const size_t stripe_sockets_;
  std::array<Request, 32> requests_;  // the most that NCCL posts
  uint64_t posted_ = 0;
  uint64_t passed_ = 0;  // by the main socket
  size_t moved_ = 0;     // bytes of the next one there, with its length
  size_t next_socket_ = 0;
  std::deque<StripeThread> threads_;  // last, since they use the requests
};

}  // namespace sumbox::nccl
