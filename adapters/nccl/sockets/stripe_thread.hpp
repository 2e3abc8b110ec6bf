#pragma once

#include <atomic>
#include <deque>
#include <exception>
#include <mutex>
#include <thread>
#include <vector>

#include "adapters/nccl/sockets/stream.hpp"

namespace sumbox::nccl {

// Moves the stripes of long messages over some of a connection's sockets. The thread starts with
// the first stripe, since NCCL opens many connections that carry little.
class StripeThread {
 public:
  struct Stripe {
    std::byte* data;
    size_t bytes;
    std::atomic<uint32_t>* unfinished;  // of its message
  };

  explicit StripeThread(std::vector<Stream> streams);
  StripeThread(const StripeThread&) = delete;
  StripeThread& operator=(const StripeThread&) = delete;
  ~StripeThread();

  // Each stream carries its stripes in the order in which they were added.
  void add(size_t stream, Stripe stripe);
  void throw_if_failed() const;

 private:
  void run();
  void take_new_stripes();
  bool advance(size_t stream);
  void sleep();

  const std::vector<Stream> streams_;
  std::vector<std::deque<Stripe>> queues_;  // the thread's own, one for each stream

  std::mutex mutex_;
  std::vector<std::pair<size_t, Stripe>> added_;
  bool is_asleep_ = false;
  Descriptor wake_up_;

  std::atomic<bool> is_stopping_ = false;
  std::atomic<bool> has_failed_ = false;
  std::exception_ptr failure_;
  std::thread thread_;
};

}  // namespace sumbox::nccl
