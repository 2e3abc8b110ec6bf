#include "worker/runtime/thread_pool.hpp"

#include <doctest/doctest.h>

#include <latch>
#include <set>

namespace sumbox::test {
namespace {

TEST_CASE("a pass does each item once, and its caller sees what the helpers wrote") {
  for (const size_t threads : {1, 2, 5, 16}) {
    ThreadPool pool(threads);
    const Parallel parallel = pool.parallel();
    for (size_t count = 0; count < 200; ++count) {
      std::vector<int> times(count);
      parallel.for_each(count, count * 16 * kKiB, [&](size_t i) { ++times[i]; });
      REQUIRE(times == std::vector<int>(count, 1));
    }
  }
}

TEST_CASE("every thread takes a part, also after it has slept") {
  constexpr size_t kThreads = 3;
  ThreadPool pool(kThreads);
  for (const Duration pause : {0ms, 0ms, 20ms}) {
    std::this_thread::sleep_for(pause);
    std::latch all_have_begun(kThreads);
    std::array<std::thread::id, kThreads> takers;
    pool.parallel().for_each(kThreads, kMiB, [&](size_t i) {
      takers[i] = std::this_thread::get_id();
      all_have_begun.count_down();
      while (!all_have_begun.try_wait()) std::this_thread::yield();
    });
    CHECK(std::set(takers.begin(), takers.end()).size() == kThreads);
  }
}

TEST_CASE("what a part throws reaches the caller, once all the others are done") {
  ThreadPool pool(4);
  for (size_t thrower = 0; thrower < 4; ++thrower) {
    std::array<bool, 4> is_done{};
    const auto work = [&](size_t i) {
      is_done[i] = true;
      if (i == thrower) throw std::bad_alloc();
    };
    CHECK_THROWS_AS(pool.parallel().for_each(4, kMiB, work), std::bad_alloc);
    CHECK(is_done == std::array{true, true, true, true});
  }
}

TEST_CASE("a small pass stays with its caller") {
  const Parallel parallel{.threads = 4, .run = [](size_t, const auto&) { FAIL("it was shared"); }};
  size_t items = 0;
  parallel.for_each(100, 100 * kKiB, [&](size_t) { ++items; });
  CHECK(items == 100);
}

}  // namespace
}  // namespace sumbox::test
