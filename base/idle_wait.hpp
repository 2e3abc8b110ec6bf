#pragma once

#include <algorithm>
#include <bit>
#include <thread>

#include "base/units.hpp"

namespace sumbox {

// How a polling thread waits when it finds no work. In order of latency, it can spin, yield between
// polls, or sleep. A thread uses those that suit it, and sleeps once none of the others is allowed.
class IdleWait {
 public:
  static constexpr Duration kShortestNap = 20us;

  // An answer that has not come after `longest_yielding` is waited for asleep.
  explicit IdleWait(Duration longest_yielding, Time now = {})
      : longest_yielding_(longest_yielding), last_work_(now) {}

  // Spinning is for a thread with its own CPU, and is paid for out of work done. A loaded thread
  // bridges its gaps, and a lightly loaded one, whose gaps are all short too, mostly sleeps.
  bool may_spin(Time now) const { return now - last_work_ < spin(); }
  void worked(Time from, Time until) {
    const Duration spun = std::min(from - last_work_, spin());
    credit_ = std::min(credit_ - spun + (until - from) / kWorkForEachSpin, kMostCredit);
    last_work_ = until;
  }

  // Yielding is for an answer that is only microseconds away. Sleeping and being woken would take
  // as long again, so the thread polls, and gives its CPU to whoever may be making the answer.
  bool may_yield(Time awaited_since, Time now) const {
    return now < awaited_since + longest_yielding_ && now >= backoff_ends_;
  }
  void yield() {
    const Time from = std::chrono::steady_clock::now();
    std::this_thread::yield();
    yielded(from, std::chrono::steady_clock::now());
  }
  // A thread that computes keeps a CPU that it is given, whereas a sleeper's wake-up would take it
  // back at once. Beside such a thread, yielding is tried ever more rarely. An odd long yield is
  // no sign of one: the answer itself can take that long to make.
  void yielded(Time from, Time until) {
    const bool was_long = until - from >= kLongYield;
    long_yields_ = static_cast<uint16_t>(long_yields_ << 1 | (was_long ? 1 : 0));
    if (!was_long || std::popcount(long_yields_) < kManyLongYields) {
      backoff_ -= backoff_ / 64;
      return;
    }
    backoff_ = std::min(2 * backoff_ + kLongYield, kLongestBackoff);
    backoff_ends_ = until + backoff_;
  }

  // How long to sleep on a queue that cannot wake the thread. The longer the pause, the longer the
  // nap: an eighth more delay, for next to no CPU. Work that is expected, such as a group's next
  // step, waits for a millisecond at most, or for a hundredth of a long pause.
  Duration nap(Time now, bool expects_work) const {
    const Duration pause = now - last_work_;
    const Duration bearable = expects_work ? std::max<Duration>(1ms, pause / 100) : kLongestNap;
    return std::clamp(std::min(pause / 8, bearable), kShortestNap, kLongestNap);
  }

 private:
  static constexpr Duration kLongestSpin = 100us;
  static constexpr Duration kMostCredit = 1ms;
  static constexpr int kWorkForEachSpin = 4;
  static constexpr int kManyLongYields = 4;
  static constexpr Duration kLongYield = 1ms;
  static constexpr Duration kLongestBackoff = 1s;
  // `pci` and `memif` queues are polled: the NICs' receive interrupts are not used.
  static constexpr Duration kLongestNap = 25ms;

  Duration spin() const { return std::min(credit_, kLongestSpin); }

  Duration longest_yielding_;
  Time last_work_;
  Duration credit_{};
  uint16_t long_yields_ = 0;  // a bit for each of the latest
  Duration backoff_{};
  Time backoff_ends_{};
};

}  // namespace sumbox
