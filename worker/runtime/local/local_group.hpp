#pragma once

#include <condition_variable>
#include <mutex>

#include "worker/runtime/local/schedule.hpp"

namespace sumbox {

// A group whose ranks combine on each server first. The progress thread drives it.
//
// It fails exactly when its flat group does. That group has every rank under its own number, so
// its errors name the right one, and they reach a rank that is waiting only for shared memory.
class LocalGroup final : public Collectives {
 public:
  // The flat group has joined. The carriers have only connected: join() does the rest.
  LocalGroup(std::unique_ptr<Group> flat, const Blocks& blocks, std::unique_ptr<SharedRing> ring,
             std::vector<Carrier> carriers);
  ~LocalGroup() override;

  void join();
  Ticket post(const sumbox_collective& collective) override;
  void wait(Ticket ticket, Time until) override;
  void abort(const std::string& reason) override;
  void close(Time until) override;
  int completion_descriptor() override;
  sumbox_info info() override;

 private:
  using Lock = std::unique_lock<std::mutex>;

  void locked_turn();
  void release_idle_memory();
  void turn();
  bool check_carriers();
  void announce(Ticket completed_before, std::optional<Failure> failure);
  void on_each_carrier(const std::function<void(Group&)>& call);
  void throw_if_failed() const;

  // First, since the groups below ask for turns until they go.
  ProgressThread::Task next_turn_{[this] { locked_turn(); }};
  std::unique_ptr<Group> flat_;
  const Blocks blocks_;
  const uint32_t rank_ = flat_->info().rank;
  const std::unique_ptr<SharedRing> ring_;
  const std::vector<Carrier> carriers_;  // after the ring, which they write to until they go
  ProgressThread& progress_ = ProgressThread::instance();

  std::mutex mutex_;
  std::condition_variable progressed_;
  Pipeline pipeline_{blocks_, rank_, *ring_, carriers_};
  LocalSchedule schedule_{*flat_, pipeline_};
  Time blame_carrier_at_ = kNever;
  Time release_ring_at_ = kNever;
  std::optional<Failure> failure_;
  CompletionSignal completions_;
};

}  // namespace sumbox
