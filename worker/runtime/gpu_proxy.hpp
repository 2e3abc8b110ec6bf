#pragma once

#include <condition_variable>
#include <deque>
#include <mutex>
#include <optional>

#include "worker/runtime/group.hpp"
#include "worker/runtime/staging.h"

namespace sumbox {

// Sends each piece that a GPU has staged through the box, and lets the GPU go on when the result is
// there. Its thread needs neither CUDA nor Python's lock: a caller may hold either while it waits
// for that very GPU. See staging.h.
class GpuProxy {
 public:
  GpuProxy(Group& slice, Group& parent, sumbox_flags& flags, bool ends_process);
  ~GpuProxy();
  GpuProxy(const GpuProxy&) = delete;
  GpuProxy& operator=(const GpuProxy&) = delete;

  // These two throw WorkerError.
  Ticket post(const sumbox_collective& all_reduce, Duration timeout);
  void wait(Ticket ticket, Time until);
  // The caller is about to abort the group, so it knows that what is pending will hold no result.
  void expect_failure();

 private:
  using Lock = std::unique_lock<std::mutex>;

  struct Piece {
    sumbox_collective all_reduce;
    std::span<std::byte> output;
    Duration timeout;
  };

  void run();
  void advance(Lock& lock);
  void collect_deliveries();
  void fail(const Failure& failure);
  std::string describe_wait() const;
  Ticket posted() const { return delivered_ + pieces_.size(); }

  Group& slice_;
  Group& parent_;
  sumbox_flags& flags_;

  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<Piece> pieces_;  // that are not delivered
  Ticket sent_ = 0;
  Ticket released_ = 0;
  Ticket delivered_ = 0;
  Time last_progress_{};
  std::optional<Failure> failure_;
  bool ends_process_;
  bool is_stopping_ = false;
  bool has_stopped_ = false;
};

}  // namespace sumbox
