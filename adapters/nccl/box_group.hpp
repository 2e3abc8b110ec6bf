#pragma once

#include <atomic>
#include <list>
#include <span>

#include "worker/runtime/group.hpp"

namespace sumbox::nccl {

// A group whose data NCCL's proxy thread moves as it polls, so each GPU has a thread for it. One
// thread calls at a time, and every call throws WorkerError on failure.
class BoxGroup {
 public:
  struct Request {
    BoxGroup* group;
    Ticket ticket;
    size_t bytes;
  };
  struct Rates {
    Rate link;      // of the server that has the least; unlimited if none reports it
    Rate box;       // for all servers together
    Rate ring_nic;  // NCCL's own, on the server that has the slowest
  };

  // Returns when all ranks have joined.
  explicit BoxGroup(const Settings& settings);
  BoxGroup(const BoxGroup&) = delete;
  BoxGroup& operator=(const BoxGroup&) = delete;
  ~BoxGroup();

  uint32_t rank() const { return rank_; }
  // A collective, which gives every rank the same answer.
  Rates agree_on_rates(Rate ring_nic, Time until);

  // One request for all of them.
  Request* post(std::span<const sumbox_collective> collectives, size_t bytes);
  // Never waits. If the request is done, this also frees it.
  bool finish(const Request* request);
  // Fails the group if any is pending, so that its buffers may be freed.
  void abandon_requests();
  void close();

 private:
  static void close_all_at_exit();

  Group group_;
  const uint32_t rank_;
  const Duration rank_timeout_;
  std::list<Request> requests_;
  std::atomic<bool> is_idle_ = true;  // no request is pending
};

}  // namespace sumbox::nccl
