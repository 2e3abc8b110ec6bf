#include "worker/runtime/progress_thread.hpp"

#include <doctest/doctest.h>
#include <sys/eventfd.h>

#include <atomic>
#include <future>

#include "worker/runtime/poller.hpp"

namespace sumbox::test {
namespace {

using Task = ProgressThread::Task;

// Returns once the thread has run every task that is due by then.
void let_time_pass_until(Time time) {
  std::promise<void> ran;
  Task task([&] { ran.set_value(); });
  task.run_by(time);
  REQUIRE(ran.get_future().wait_for(30s) == std::future_status::ready);
  CHECK(clock_now() >= time);
}

}  // namespace

TEST_CASE("a task runs once, at the earliest time that was asked for") {
  std::atomic<int> runs = 0;
  Task task([&] { ++runs; });
  const Time soon = clock_now() + 5ms;
  task.run_by(soon + 1h);
  task.run_by(soon);
  task.run_by(soon + 2h);
  let_time_pass_until(soon + 20ms);
  CHECK(runs == 1);
}

TEST_CASE("a stopped task cannot be scheduled") {
  std::atomic<int> runs = 0;
  Task task([&] { ++runs; });
  task.stop();
  task.run_by(clock_now());
  let_time_pass_until(clock_now() + 5ms);
  CHECK(runs == 0);
}

TEST_CASE("a task that always asks to run again starves no descriptor") {
  Task busy([&] { busy.run_by(clock_now()); });
  busy.run_by(clock_now());
  let_time_pass_until(clock_now() + 5ms);

  const Descriptor event(eventfd(1, EFD_CLOEXEC));
  std::promise<void> served;
  ProgressThread& thread = ProgressThread::instance();
  thread.add(event.get(), [&] { served.set_value(); });
  CHECK(served.get_future().wait_for(30s) == std::future_status::ready);
  thread.remove(event.get());
}

}  // namespace sumbox::test
