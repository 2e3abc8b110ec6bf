#pragma once

#include <mutex>
#include <optional>

#include "worker/core/membership.hpp"
#include "worker/runtime/collectives.hpp"
#include "worker/runtime/dispatcher.hpp"
#include "worker/runtime/host_site.hpp"

namespace sumbox {

// Runs one Membership on real sockets, for any number of threads.
class Group final : public Collectives {
 public:
  // Begins to join, and join() waits for that.
  explicit Group(const Settings& settings);

  void join();
  Ticket post(const sumbox_collective& collective) override;
  void wait(Ticket ticket, Time until) override;
  void abort(const std::string& reason) override;
  void close(Time until) override;
  int completion_descriptor() override;
  sumbox_info info() override;

  // The rest is for a group that is built on this one.
  struct Progress {
    Ticket completed = 0;
    std::optional<Failure> failure;
  };
  Progress progress();
  // Has `call` called whenever progress() changes, on any thread and with the group locked.
  void on_progress(std::function<void()> call);
  Type wire() const { return wire_; }
  Ticket post(const sumbox_collective& collective, Type wire);
  // Fails the group for every rank, unless it has ended. The text follows this rank's name.
  void fail(const Failure& failure);
  // Hides the collectives so far, which must be complete: the next gets ticket 1.
  void restart_tickets();
  std::string describe_wait();
  // Shows each session that carries chunks, which stands still meanwhile.
  void inspect(const std::function<void(Session&)>& look);

 private:
  using Lock = Dispatcher::Lock;

  // False if `until` came first. Throws if the group failed first.
  bool drive(Lock& lock, Time until, const std::function<bool()>& is_done);
  // Takes in what the ready sources have, and sends what is due.
  void turn(const Poller::Ready& ready = {});
  bool is_busy() const;
  void describe_joining() const;
  void announce_progress();
  void throw_if_failed() const;

  const message::Join join_;
  const Type wire_;
  const bool debug_;

  std::mutex mutex_;
  Poller poller_;
  HostSite site_;
  Membership membership_;

  bool announced_end_ = false;
  Ticket announced_ = 0;
  Ticket hidden_ = 0;
  CompletionSignal completions_;
  std::function<void()> on_progress_;
  Dispatcher dispatcher_;  // last, so that the progress thread lets go before the rest is destroyed
};

}  // namespace sumbox
