#include "net/socket/udp_queue.hpp"

#include <fcntl.h>

#include <thread>

#include "net/heap_pool.hpp"
#include "net/host/socket.hpp"
#include "traffic.hpp"

namespace sumbox::test {
namespace {

struct Loopback {
  HeapPool pool{1500, 9000};
  UdpQueue sender{pool, {.local = {kLoopback}, .multicast_interface = kLoopback}};
  UdpQueue receiver{pool, {.local = {kLoopback}}};
  Peer to{receiver.local()};
};

std::vector<Bytes> run_of(size_t count, size_t size) {
  std::vector<Bytes> run;
  run.reserve(count);
  for (size_t i = 0; i < count; ++i) run.push_back(pattern(size, size + i));
  return run;
}

uint64_t drops(const UdpQueue& queue, const char* cause) {
  PortStatistics statistics;
  queue.add_statistics(statistics);
  return statistics.drops.at(cause);
}

void limit_receive_buffer(const UdpQueue& queue) {
  constexpr int kLinuxDefault = 212'992;
  REQUIRE(set_option(queue.descriptor(), SOL_SOCKET, SO_RCVBUF, kLinuxDefault));
}

}  // namespace

TEST_CASE_FIXTURE(Loopback, "datagrams arrive whole and in order as their sizes change") {
  std::mt19937 random(1);
  constexpr std::array<size_t, 7> kSizes = {64, 65, 300, 1408, 1472, 8256, 9000};
  for (int round = 0; round < 150; ++round) {
    std::vector<Bytes> sent;
    size_t budget = 100'000;
    for (int runs = 0; runs < 3; ++runs) {
      const size_t size = kSizes[(round / 4 + (random() % 4 == 0 ? random() : 0)) % kSizes.size()];
      const size_t count = std::min<size_t>(random() % 90, budget / std::max<size_t>(size, 600));
      budget -= count * std::max<size_t>(size, 600);
      for (size_t i = 0; i < count; ++i) sent.push_back(pattern(size, random()));
      if (random() % 2 == 0) sent.push_back(pattern(64 + random() % size / 2, random()));
    }
    sender.set_batching(round % 5 != 0);
    send_all(sender, pool, to, sent);
    const auto received = receive(receiver, sent.size());
    check_contents(received, sent);
    for (const Incoming& datagram : received) CHECK(datagram.from.endpoint == sender.local());
  }
  CHECK(pool.in_use() == 0);
}

TEST_CASE_FIXTURE(Loopback, "a run crosses the kernel as one message unless segmentation is off") {
  std::array<char, 65536> message;
  send_all(sender, pool, to, run_of(10, 1000));
  CHECK(recv(receiver.descriptor(), message.data(), message.size(), 0) == 10'000);
  sender.set_batching(false);
  send_all(sender, pool, to, run_of(10, 1000));
  CHECK(recv(receiver.descriptor(), message.data(), message.size(), 0) == 1000);
}

TEST_CASE_FIXTURE(Loopback, "a stamped run keeps its datagrams, and tells when it came") {
  const auto pass_a_run = [this] {
    const std::vector<Bytes> sent = run_of(10, 1000);
    send_all(sender, pool, to, sent);
    std::this_thread::sleep_for(20ms);
    std::array<Incoming, 10> burst;
    REQUIRE(receiver.receive(burst, {}) == sent.size());
  };
  pass_a_run();
  CHECK(receiver.latest_arrival() == kNever);
  receiver.stamp_arrivals();
  pass_a_run();  // the kernel takes a moment to begin stamping

  const Time before = std::chrono::steady_clock::now();
  pass_a_run();
  CHECK(receiver.latest_arrival() > before - 1ms);
  CHECK(receiver.latest_arrival() < std::chrono::steady_clock::now() - 19ms);
}

TEST_CASE_FIXTURE(Loopback, "segmentation that the kernel refuses loses nothing") {
  // It refuses to segment for a socket that sends no checksums.
  REQUIRE(set_option(sender.descriptor(), SOL_SOCKET, SO_NO_CHECK, 1));
  send_all(sender, pool, to, run_of(10, 1000));
  check_contents(receive(receiver, 10), run_of(10, 1000));

  REQUIRE(set_option(sender.descriptor(), SOL_SOCKET, SO_NO_CHECK, 0));
  send_all(sender, pool, to, run_of(10, 1000));
  std::array<char, 65536> message;
  CHECK(recv(receiver.descriptor(), message.data(), message.size(), 0) == 1000);
}

TEST_CASE_FIXTURE(Loopback, "a burst for several peers reaches each") {
  UdpQueue other(pool, {.local = {kLoopback}});
  std::vector<Outgoing> burst;
  burst.reserve(4);
  const std::vector<Bytes> sent = run_of(4, 500);
  for (size_t i = 0; i < 4; ++i) {
    burst.push_back(outgoing(pool, i == 2 ? Peer{other.local()} : to, sent[i]));
  }
  CHECK(sender.send(burst) == 4);
  CHECK(pool.in_use() == 0);
  check_contents(receive(receiver, 3), {sent[0], sent[1], sent[3]});
  check_contents(receive(other, 1), {sent[2]});
}

TEST_CASE_FIXTURE(Loopback, "runs of a known size are received with no buffer but the spares") {
  for (int i = 0; i < 2; ++i) {
    send_all(sender, pool, to, run_of(7, 8256));
    receive(receiver, 7);
  }
  send_all(sender, pool, to, run_of(7, 8256));
  std::vector<Buffer> all_free;
  while (Buffer buffer = pool.allocate()) all_free.push_back(std::move(buffer));
  check_contents(receive(receiver, 7), run_of(7, 8256));
}

TEST_CASE_FIXTURE(Loopback, "datagrams that find no buffer, or too small a one, are counted") {
  HeapPool small(2, 1000);
  UdpQueue tight(small, {.local = {kLoopback}});
  send_all(sender, pool, {tight.local()}, {pattern(1001, 0)});
  send_all(sender, pool, {tight.local()}, {pattern(1000, 1)});
  auto held = receive(tight, 1);
  check_contents(held, {pattern(1000, 1)});
  CHECK(drops(tight, "oversized") == 1);

  send_all(sender, pool, {tight.local()}, run_of(1, 500));
  drain(tight, held);
  send_all(sender, pool, {tight.local()}, run_of(3, 500));
  drain(tight, held);
  CHECK(held.size() == 2);
  CHECK(drops(tight, "no_buffer") == 3);

  held.clear();
  send_all(sender, pool, {tight.local()}, run_of(1, 500));
  check_contents(receive(tight, 1), run_of(1, 500));
}

TEST_CASE_FIXTURE(Loopback, "a datagram that cannot be sent is counted, and the next still goes") {
  HeapPool huge(1, 66'000);
  std::vector<Outgoing> burst;
  burst.push_back(outgoing(huge, to, pattern(66'000, 0)));
  burst.push_back(outgoing(pool, to, pattern(100, 1)));
  CHECK(sender.send(burst) == 2);
  CHECK(drops(sender, "send_too_large") == 1);
  check_contents(receive(receiver, 1), {pattern(100, 1)});
}

TEST_CASE_FIXTURE(Loopback, "the backlog that a queue promises fits in its socket") {
  limit_receive_buffer(receiver);
  sender.set_batching(false);
  for (const size_t size : {64, 576, 1472, 1700, 3000, 3700, 7800, 8256, 9000}) {
    CAPTURE(size);
    const size_t backlog = receiver.backlog_packets(size);
    send_all(sender, pool, to, run_of(backlog, size));
    receive(receiver, backlog);
  }
  CHECK(drops(receiver, "receive_overflow") == 0);

  send_all(sender, pool, to, run_of(3 * receiver.backlog_packets(8256), 8256));
  CHECK(drops(receiver, "receive_overflow") > 0);
}

TEST_CASE_FIXTURE(Loopback, "multicast reaches every member on the host, and no other group") {
  const Ipv4 group{0xefc00001};
  UdpQueue first(pool, {.local = {group}, .multicast_interface = kLoopback});
  const uint16_t port = first.local().port;
  UdpQueue second(pool, {.local = {group, port}, .multicast_interface = kLoopback});
  UdpQueue outsider(pool, {.local = {{group.value + 1}, port}, .multicast_interface = kLoopback});
  send_all(sender, pool, {{group, port}}, run_of(10, 1408));
  check_contents(receive(first, 10), run_of(10, 1408));
  check_contents(receive(second, 10), run_of(10, 1408));
  receive(outsider, 0);
}

TEST_CASE_FIXTURE(Loopback, "a queue's socket is not inherited by programs that the process runs") {
  CHECK((fcntl(sender.descriptor(), F_GETFD) & FD_CLOEXEC) != 0);
}

TEST_CASE_FIXTURE(Loopback, "a queue that cannot be opened says why") {
  check_refusal([&] { UdpQueue(pool, {.local = receiver.local()}); }, "is taken");
}

}  // namespace sumbox::test
