#pragma once

#include <condition_variable>
#include <mutex>

#include "worker/control_link.hpp"
#include "worker/progress_thread.hpp"
#include "worker/udp_transport.hpp"

namespace sumbox {

// Runs one Session on real sockets, for any number of threads. The progress thread drives it,
// except while a caller waits: then that caller does, which saves a wake-up per collective.
// Every call throws WorkerError on failure.
class Group {
 public:
  // Connects; join() does the rest.
  explicit Group(const Settings& settings);
  ~Group();

  void join();
  Ticket post(const sumbox_collective& collective);
  void wait(Ticket ticket, Time until);
  void abort(const std::string& reason);
  void close(Time until);
  int completion_descriptor();
  sumbox_info info();

  // In a forked child nothing of it may be touched, not even to free it.
  bool is_inherited() const { return generation_ != fork_generation(); }

 private:
  using Lock = std::unique_lock<std::mutex>;

  // False if `until` came first. Throws if the group failed first.
  bool drive(Lock& lock, Time until, const std::function<bool()>& is_done);
  // Takes in what the ready sources have, and sends what is due.
  void turn(uint32_t ready);
  void exchange(uint32_t ready, Time now);
  void announce_progress();
  void throw_if_failed() const;

  const uint64_t generation_ = fork_generation();
  const message::Join join_;
  const bool debug_;
  ProgressThread& progress_ = ProgressThread::instance();

  std::mutex mutex_;
  std::condition_variable progressed_;
  bool has_driver_ = false;
  Poller poller_;
  UdpTransport transport_;
  ControlLink link_;
  Session session_;

  bool announced_end_ = false;
  Ticket announced_ = 0;
  Descriptor completions_;
};

}  // namespace sumbox
