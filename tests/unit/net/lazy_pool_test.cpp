#include "net/lazy_pool.hpp"

#include <sys/mman.h>

#include "net/socket/udp_queue.hpp"
#include "pool_checks.hpp"

namespace sumbox::test {
namespace {

size_t resident_pages(const BufferPool& pool) {
  const std::span<std::byte> region = pool.regions()[0];
  std::vector<unsigned char> pages((region.size() + 4095) / 4096);
  REQUIRE(mincore(region.data(), region.size(), pages.data()) == 0);
  return std::ranges::count_if(pages, [](unsigned char page) { return page & 1; });
}

Buffer written(BufferPool& pool) {
  Buffer buffer = pool.allocate();
  std::ranges::fill(buffer.bytes(), std::byte{7});
  return buffer;
}

}  // namespace

TEST_CASE("a lazy pool hands out each buffer once, also after it has released its memory") {
  LazyPool pool(100, 1000);
  check_pool_hands_out_each_buffer_once(pool);
  check_pool_hands_out_each_buffer_once(pool);
  CHECK(pool.release_memory());
  check_pool_hands_out_each_buffer_once(pool);
}

TEST_CASE("a lazy pool takes memory only for the most buffers that were in use at once") {
  LazyPool pool(2048, 8192);
  pool.prefer_hugepages();
  CHECK(resident_pages(pool) == 0);
  for (int i = 0; i < 5000; ++i) written(pool);
  CHECK(resident_pages(pool) == 3);  // the buffer's two, and one of the table
}

TEST_CASE("a lazy pool releases its memory only when no buffer is in use") {
  LazyPool pool(100, 8192);
  Buffer view = written(pool).share();
  CHECK(!pool.release_memory());
  CHECK(std::ranges::count(view.bytes(), std::byte{7}) == 8192);
  view = {};
  CHECK(pool.release_memory());
  CHECK(resident_pages(pool) == 0);
}

TEST_CASE("a socket that releases its buffers loses no datagram, read or unread") {
  LazyPool pool(400, 2000);
  LazyPool senders_pool(400, 2000);
  const UdpOptions on_loopback{.local = {Ipv4{0x7f000001}}};
  UdpQueue receiver(pool, on_loopback);
  UdpQueue sender(senders_pool, on_loopback);
  const std::vector<Bytes> sent = {pattern(1500, 1), pattern(1500, 2), pattern(1500, 3)};
  for (int round = 0; round < 3; ++round) {
    send_all(sender, senders_pool, {receiver.local()}, sent);
    std::vector<Incoming> received(sent.size());
    for (Incoming& datagram : received) {
      REQUIRE(eventually([&] { return receiver.receive({&datagram, 1}, {}) == 1; }));
      receiver.release_memory();
    }
    check_contents(received, sent);
    received.clear();
    CHECK(pool.release_memory());
  }
}

}  // namespace sumbox::test
