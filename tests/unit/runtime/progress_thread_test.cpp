#include "worker/runtime/progress_thread.hpp"

#include <doctest/doctest.h>
#include <sys/eventfd.h>

#include <atomic>
#include <thread>

#include "worker/runtime/poller.hpp"

namespace sumbox::test {
namespace {

// A descriptor that the progress thread serves, and how often it has.
struct Served {
  explicit Served(bool is_readable = false, bool asks_again = false)
      : event(eventfd(is_readable ? 1 : 0, EFD_CLOEXEC)) {
    thread.add(event.get(), [this, asks_again] {
      ++times;
      if (asks_again) serve_by(clock_now());
    });
  }
  ~Served() { thread.remove(event.get()); }

  void serve_by(Time deadline) { thread.serve_by(event.get(), deadline); }
  bool is_served_soon() const {
    for (const Time end = clock_now() + 30s; times == 0 && clock_now() < end;)
      std::this_thread::sleep_for(1ms);
    return times > 0;
  }

  ProgressThread& thread = ProgressThread::instance();
  Descriptor event;
  std::atomic<int> times = 0;
};

// Returns once the thread has served all that has asked for its timer.
void ring_the_timer() {
  Served last;
  last.serve_by(clock_now());
  REQUIRE(last.is_served_soon());
}

}  // namespace

TEST_CASE("a descriptor is served once, by the earliest time that was asked for") {
  Served served;
  served.serve_by(clock_now() + 1h);
  served.serve_by(clock_now() + 5ms);
  REQUIRE(served.is_served_soon());
  ring_the_timer();
  CHECK(served.times == 1);
}

TEST_CASE("the timer serves no descriptor that has cancelled it, or has been removed") {
  Served cancelled;
  Served removed;
  cancelled.serve_by(clock_now() + 1h);
  removed.serve_by(clock_now() + 1h);
  cancelled.thread.cancel_timer(cancelled.event.get());
  removed.thread.remove(removed.event.get());
  ring_the_timer();
  CHECK(cancelled.times == 0);
  CHECK(removed.times == 0);
}

TEST_CASE("a descriptor that always asks to be served again starves no other") {
  Served busy(false, true);
  busy.serve_by(clock_now());
  REQUIRE(busy.is_served_soon());
  const Served readable(true);
  CHECK(readable.is_served_soon());
}

}  // namespace sumbox::test
