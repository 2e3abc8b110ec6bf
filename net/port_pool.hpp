#pragma once

#include <algorithm>
#include <atomic>

#include "base/buffer.hpp"

namespace sumbox {

// A pool that queues receive into. The empty buffers that they keep ready do not count as in use,
// so that an idle pool with nothing leaked reports zero.
class PortPool : public BufferPool {
 public:
  size_t in_use() const final {
    return std::max<ptrdiff_t>(handed_out() - spares_.load(std::memory_order_relaxed), 0);
  }

  void count_spares(ptrdiff_t change) { spares_.fetch_add(change, std::memory_order_relaxed); }

 private:
  virtual ptrdiff_t handed_out() const = 0;

  alignas(64) std::atomic<ptrdiff_t> spares_{0};
};

}  // namespace sumbox
