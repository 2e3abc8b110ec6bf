#pragma once

#include <condition_variable>
#include <functional>
#include <mutex>

#include "base/idle_wait.hpp"
#include "worker/runtime/poller.hpp"
#include "worker/runtime/progress_thread.hpp"

namespace sumbox {

// Finds a thread for each of a group's turns: a caller that waits, or else the progress thread.
//
// A caller that has waited will often post and wait again at once. So the group stays on loan to
// the callers for a few milliseconds, and a small collective then costs no timer and no wake-up.
class Dispatcher {
 public:
  using Lock = std::unique_lock<std::mutex>;
  using Turn = std::function<void(const Poller::Ready&)>;

  // `turn` is called with `mutex` held, and so must every method be.
  Dispatcher(Poller& poller, std::mutex& mutex, Turn turn);
  Dispatcher(const Dispatcher&) = delete;
  Dispatcher& operator=(const Dispatcher&) = delete;
  ~Dispatcher();

  // After each turn. A group that is `busy` is never left unattended.
  void plan_next_turn(Time due, bool is_busy);
  // Takes a turn for a collective that has just been posted.
  void start_collective();
  // While a collective streams, what is in flight covers a wake-up, and a thread that sleeps gets
  // its results in longer runs. Only the wait for the last ones is worth polling for.
  void note_result(Time now, bool is_streaming) { last_step_ = is_streaming ? Time{} : now; }
  // Has callers look again at what they wait for.
  void notify() { progressed_.notify_all(); }

  // Returns when `is_done`, or at `until`.
  void wait(Lock& lock, Time until, const std::function<bool()>& is_done);

 private:
  enum class Caller : uint8_t { none, awake, asleep };

  void spin(Lock& lock);
  void sleep(Lock& lock, Time until);
  void end_loan();

  Poller& poller_;
  Turn turn_;
  ProgressThread& progress_ = ProgressThread::instance();
  std::condition_variable progressed_;

  Caller caller_ = Caller::none;  // the one that takes the turns; any others wait for it
  bool is_on_loan_ = false;       // the progress thread does not watch the poller
  Time due_ = kNever;
  bool is_busy_ = false;
  Time last_step_{};  // a post or a result, which another result is likely to follow
  IdleWait idle_{1ms};
};

}  // namespace sumbox
