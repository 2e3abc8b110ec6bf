#include "base/idle_wait.hpp"

#include <doctest/doctest.h>

namespace sumbox {
namespace {

// The share of its gaps that a core spins away, when work and gaps alternate.
double share_spun(Duration work, Duration gap) {
  Time now(1h);
  IdleWait idle(300us, now);
  Duration spun{};
  for (int i = 0; i < 100; ++i) {
    idle.worked(now, now + work);
    now += work;
    for (const Time next = now + gap; now < next; now += 1us) spun += idle.may_spin(now) * 1us;
  }
  return seconds(spun) / seconds(100 * gap);
}

TEST_CASE("a loaded core spins through its gaps, and a lightly loaded one sleeps") {
  CHECK(share_spun(400us, 50us) == 1);
  CHECK(share_spun(8us, 80us) < 0.03);
  CHECK(share_spun(1s, 1ms) == doctest::Approx(0.1));
}

TEST_CASE("naps grow with the pause, and more slowly while a group may resume") {
  const Time start(1h);
  const IdleWait idle(300us, start);
  CHECK(idle.nap(start, true) == IdleWait::kShortestNap);
  CHECK(idle.nap(start + 4ms, true) == 500us);
  CHECK(idle.nap(start + 100ms, true) == 1ms);
  CHECK(idle.nap(start + 100ms, false) == 12500us);
  CHECK(idle.nap(start + 1s, true) == 10ms);
  CHECK(idle.nap(start + 1h, true) == 25ms);
}

// Of a time in which something new is awaited all along, and each yield lasts as long as given.
double share_in_yields(IdleWait& idle, Time& now, Duration yield, Duration total) {
  Duration yielded{};
  for (const Time end = now + total; now < end;) {
    if (idle.may_yield(now, now)) {
      idle.yielded(now, now + yield);
      yielded += yield;
      now += yield;
    } else {
      now += 100us;
    }
  }
  return seconds(yielded) / seconds(total);
}

TEST_CASE("yielding gives up on an answer that takes long") {
  const Time start(1h);
  CHECK(IdleWait(300us).may_yield(start, start + 100us));
  CHECK_FALSE(IdleWait(300us).may_yield(start, start + 1ms));
}

TEST_CASE("beside a thread that computes, little time is lost to yielding, and it is tried again") {
  IdleWait idle(300us);
  Time now(1h);
  CHECK(share_in_yields(idle, now, 3ms, 10s) < 0.01);
  CHECK(share_in_yields(idle, now, 20us, 10s) >= 0.9);

  idle.yielded(now, now + 3ms);  // and one hiccup is forgiven
  now += 3ms;
  CHECK(idle.may_yield(now, now));
}

}  // namespace
}  // namespace sumbox
