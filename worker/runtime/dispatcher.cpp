#include "worker/runtime/dispatcher.hpp"

#include <utility>

namespace sumbox {
namespace {

// A repair, a heartbeat or the news of a failure can be this late, if nobody waits for it.
constexpr Duration kLongestLoan = 5ms;

}  // namespace

Dispatcher::Dispatcher(Poller& poller, std::mutex& mutex, Turn turn)
    : poller_(poller), turn_(std::move(turn)) {
  progress_.add(poller_.descriptor(), [this, &mutex] {
    const Lock lock(mutex);
    if (is_on_loan_) return end_loan();
    turn_(poller_.wait(Time{}));
  });
}

Dispatcher::~Dispatcher() { progress_.remove(poller_.descriptor()); }

void Dispatcher::plan_next_turn(Time due, bool is_busy) {
  due_ = due;
  is_busy_ = is_busy;
  if (!is_on_loan_ || caller_ == Caller::asleep) poller_.timer().ring_by(due_);
  if (is_busy_) end_loan();
}

void Dispatcher::start_collective() {
  last_step_ = clock_now();
  // A result that came during the loan lies unread, and must not be asked for as if it were lost.
  const bool is_overdue = caller_ == Caller::none && last_step_ >= due_;
  turn_(is_overdue ? poller_.wait(Time{}) : Poller::Ready{});
}

void Dispatcher::wait(Lock& lock, Time until, const std::function<bool()>& is_done) {
  while (caller_ != Caller::none && !is_done() && clock_now() < until)
    progressed_.wait_until(lock, std::min(until, clock_now() + 1h));
  if (caller_ != Caller::none || is_done()) return;

  caller_ = Caller::awake;
  if (!std::exchange(is_on_loan_, true)) progress_.mute(poller_.descriptor(), true);
  Time now = clock_now();
  do {
    if (now < until && idle_.may_yield(last_step_, now)) {
      spin(lock);
    } else {
      sleep(lock, until);
    }
    now = clock_now();
  } while (!is_done() && now < until);
  caller_ = Caller::none;
  if (is_busy_) end_loan();
  if (is_on_loan_) progress_.serve_by(poller_.descriptor(), now + kLongestLoan);
  notify();
}

void Dispatcher::spin(Lock& lock) {
  lock.unlock();
  idle_.yield();
  const Poller::Ready ready = poller_.wait(Time{});
  lock.lock();
  if (ready.any() || clock_now() >= due_) turn_(ready);
}

void Dispatcher::sleep(Lock& lock, Time until) {
  // Or the progress thread, and all its groups, would wait for this one's lock.
  progress_.cancel_timer(poller_.descriptor());
  poller_.timer().ring_by(due_);
  caller_ = Caller::asleep;
  lock.unlock();
  const Poller::Ready ready = poller_.wait(until);
  lock.lock();
  caller_ = Caller::awake;
  turn_(ready);
}

void Dispatcher::end_loan() {
  if (caller_ != Caller::none || !std::exchange(is_on_loan_, false)) return;
  poller_.timer().ring_by(due_);
  progress_.mute(poller_.descriptor(), false);
}

}  // namespace sumbox
