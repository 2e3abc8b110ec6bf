// What every BufferPool promises.
#pragma once

#include <set>
#include <thread>

#include "traffic.hpp"

namespace sumbox::test {

inline void check_pool_hands_out_each_buffer_once(BufferPool& pool) {
  std::vector<Buffer> all;
  std::set<const std::byte*> starts;
  while (Buffer buffer = pool.allocate()) {
    starts.insert(buffer.data());
    all.push_back(std::move(buffer));
  }
  CHECK(starts.size() == pool.capacity());
  CHECK(pool.in_use() == pool.capacity());

  REQUIRE(pool.regions().size() == 1);
  const std::span<std::byte> region = pool.regions()[0];
  CHECK(reinterpret_cast<uintptr_t>(region.data()) % 4096 == 0);
  const std::byte* free_from = region.data();
  for (const std::byte* start : starts) {
    REQUIRE(start >= free_from);
    REQUIRE(reinterpret_cast<uintptr_t>(start) % kBufferAlignment == 0);
    free_from = start + pool.buffer_bytes();
  }
  CHECK(free_from <= region.data() + region.size());

  Buffer view = all[0].share();
  all.clear();
  CHECK(pool.in_use() == 1);
  view = {};
  CHECK(pool.in_use() == 0);
}

// Threads stamp their buffers, and would see a stamp change if two got the same one.
template <class Prepare>
void check_pool_under_threads(BufferPool& pool, Prepare prepare_thread) {
  std::atomic<int> clashes{0};
  Buffer common = pool.allocate();
  std::vector<std::jthread> threads;
  for (uint8_t id = 1; id <= 3; ++id) {
    threads.emplace_back([&, id] {
      prepare_thread();
      std::array<Buffer, 5> held;
      for (size_t i = 0; i < 100'000; ++i) {
        const Buffer view = common.share();
        Buffer& buffer = held[i * 7 % held.size()];
        if (buffer && *buffer.data() != std::byte{id}) ++clashes;
        buffer = pool.allocate();
        if (buffer) *buffer.data() = std::byte{id};
      }
    });
  }
  threads.clear();
  CHECK(clashes == 0);
  CHECK(pool.in_use() == 1);
}

}  // namespace sumbox::test
