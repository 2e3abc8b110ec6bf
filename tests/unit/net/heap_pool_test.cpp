#include "net/heap_pool.hpp"

#include <sys/mman.h>

#include "pool_checks.hpp"

namespace sumbox::test {

TEST_CASE("a heap pool hands out each buffer once, aligned and inside its region") {
  HeapPool pool(100, 1000);
  check_pool_hands_out_each_buffer_once(pool);
}

TEST_CASE("a heap pool hands out first the buffer that was freed last") {
  HeapPool pool(8, 64);
  Buffer first = pool.allocate();
  Buffer second = pool.allocate();
  const std::byte* warm = first.data();
  second = {};
  first = {};
  CHECK(pool.allocate().data() == warm);
}

TEST_CASE("a heap pool that often runs empty never gives two threads one buffer") {
  HeapPool pool(12, 64);
  check_pool_under_threads(pool, [] {});
}

TEST_CASE("a heap pool is resident from the start") {
  const HeapPool pool(1000, 9000);
  const std::span<std::byte> region = pool.regions()[0];
  std::vector<unsigned char> pages(region.size() / 4096);
  REQUIRE(mincore(region.data(), region.size(), pages.data()) == 0);
  CHECK(std::all_of(pages.begin(), pages.end(), [](unsigned char page) { return page & 1; }));
}

TEST_CASE("a heap pool larger than the machine is refused") {
  check_refusal([] { HeapPool(size_t{1} << 40, 9000); }, "ask for less");
  check_refusal([] { HeapPool(SIZE_MAX, 9000); }, "ask for less");
}

}  // namespace sumbox::test
