// A forked child must not keep a control connection open, or the box would not see its parent die.
#pragma once

#include <cstdint>
#include <mutex>

namespace sumbox {

// A TCP socket that is closed in a child as it is forked.
class UnforkableSocket {
 public:
  UnforkableSocket();
  ~UnforkableSocket();
  UnforkableSocket(const UnforkableSocket&) = delete;
  UnforkableSocket& operator=(const UnforkableSocket&) = delete;

  int get() const { return descriptor_; }

 private:
  int descriptor_;
};

// Differs in a child from what it was in its parent.
uint64_t fork_generation();

// No fork happens while this is held, so the child never finds it locked.
std::unique_lock<std::mutex> hold_off_fork();

}  // namespace sumbox
