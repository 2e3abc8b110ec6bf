#include <sys/resource.h>

#include "net/drivers/ports.hpp"
#include "net/heap_pool.hpp"
#include "net/socket/kernel_nic.hpp"
#include "net/socket/udp_queue.hpp"
#include "private_network.hpp"

namespace sumbox::test {
namespace {

PortSettings socket_port(Ipv4 address, uint32_t mtu = 9000) {
  return {.name = "s0", .address = {address, 24}, .udp_port = kBoxPort, .mtu = mtu};
}

}  // namespace

TEST_CASE("a socket port has a queue for each lane, and any queue sends from any lane") {
  if (!enter_private_network()) return;
  const Ports box = open_ports({socket_port(kLoopback)}, 2, 100 * 8972 + 5, 10);
  Port& port = *box.ports[0];
  CHECK(box.group_buffers == 100);
  CHECK(box.pool->buffer_bytes() == 8972);
  CHECK(box.pool->capacity() == 110 + 2 * UdpQueue::kSpareBuffers);
  CHECK(port.rate().is_unlimited());
  REQUIRE(port.queue_count() == 2);

  HeapPool pool(300, 8972);
  UdpQueue worker(pool, {.local = {kLoopback}});
  const std::vector<Bytes> sent = {pattern(8972, 1), pattern(64, 2)};
  send_all(worker, pool, {{kLoopback, kBoxPort + 1}}, sent);
  check_contents(receive(port.queue(1), 2), sent);
  send_all(port.queue(0), *box.pool, {worker.local()}, sent, 1);
  const auto replies = receive(worker, 2);
  check_contents(replies, sent);
  CHECK(replies[0].from.endpoint.port == kBoxPort + 1);

  const PortStatistics statistics = port.statistics();
  CHECK(statistics.link_up);
  CHECK(statistics.received_bytes == 8972 + 64);
  CHECK(statistics.sent_packets == 2);
  CHECK(box.pool->in_use() == 0);

  SUBCASE("its link is still up when the process is out of descriptors") {
    rlimit usual{};
    REQUIRE(getrlimit(RLIMIT_NOFILE, &usual) == 0);
    const rlimit none{0, usual.rlim_max};
    REQUIRE(setrlimit(RLIMIT_NOFILE, &none) == 0);
    const bool is_up = port.statistics().link_up;
    REQUIRE(setrlimit(RLIMIT_NOFILE, &usual) == 0);
    CHECK(is_up);
  }
}

TEST_CASE("a socket port's multicast leaves marked and unfragmentable, and reaches its own host") {
  if (!enter_private_network()) return;
  PortSettings settings = socket_port(kHost);
  settings.dscp = 46;
  const Ports box = open_ports({settings}, 1, kMiB, 0);
  HeapPool pool(300, 8972);
  const Endpoint group{{0xefc00001}, 6000};
  UdpQueue member(pool, {.local = group, .multicast_interface = kHost});
  Tap tap("box0");
  const std::vector<Bytes> sent = {pattern(8256, 1), pattern(8256, 2), pattern(8256, 3)};
  send_all(box.ports[0]->queue(0), *box.pool, {group}, sent);
  check_contents(receive(member, 3), sent);

  // Version and length, DSCP, total length; then, after the identification, don't-fragment.
  const auto starts_so = [](const Bytes& frame) {
    return Bytes(&frame[14], &frame[18]) == number(4, 0x45b80000 + 8284) &&
           frame[20] == std::byte{0x40};
  };
  CHECK(eventually([&] { return tap.saw_any(starts_so); }));
}

TEST_CASE("a UDP queue drops what is over the MTU or has no route, and keeps what must wait") {
  if (!enter_private_network(1500)) return;
  HeapPool pool(3000, 2000);
  UdpQueue queue(pool, {});
  run("ip neighbour add 198.18.0.200 lladdr 02:00:c6:12:00:c8 dev host0");
  send_all(queue, pool, {{kBox, kBoxPort}}, {pattern(1473, 1), pattern(1473, 2), pattern(1472, 3)});
  send_all(queue, pool, {{{0xc6130001}, kBoxPort}}, {pattern(100, 1), pattern(100, 2)});
  PortStatistics statistics;
  queue.add_statistics(statistics);
  CHECK(statistics.sent_packets == 1);
  CHECK(statistics.drops.at("send_too_large") == 2);
  CHECK(statistics.drops.at("send_no_route") == 2);

  run("tc qdisc add dev host0 root tbf rate 10kbit burst 2k limit 10m");
  const int small = 100'000;
  REQUIRE(setsockopt(queue.descriptor(), SOL_SOCKET, SO_SNDBUF, &small, sizeof small) == 0);
  queue.set_batching(false);
  std::vector<Outgoing> burst(1000);
  for (Outgoing& datagram : burst) datagram = outgoing(pool, {{kBox, kBoxPort}}, pattern(1400, 1));
  const size_t taken = queue.send(burst);
  CHECK(taken > 0);
  CHECK(taken < 1000);
  CHECK(pool.in_use() == 1000 - taken);
}

TEST_CASE("a NIC has a route only where the kernel's tables have one") {
  if (!enter_private_network(4000)) return;
  std::map<std::string, std::shared_ptr<Nic>> nics;
  for (const std::shared_ptr<Nic>& nic : kernel_nics()) nics[nic->identity().name] = nic;
  CHECK(nics.at("host0")->identity().address == kHost);
  const auto route = nics.at("host0")->route_to(kBox);
  REQUIRE(route);
  CHECK(route->mtu == 4000);
  CHECK(!route->has_gateway);
  CHECK(!nics.at("host0")->route_to({0xc6130001}));
  CHECK(!nics.at("host0")->route_to({0x7f000001}));
  CHECK(!nics.at("lo")->route_to(kBox));
  CHECK(nics.at("lo")->route_to({0x7f000002}));
}

TEST_CASE("a socket port that cannot be opened names the fix") {
  if (!enter_private_network(1500)) return;
  const auto open = [](const PortSettings& port) { return open_ports({port}, 2, kMiB, 0); };
  check_refusal([&] { open(socket_port(kBox, 1500)); }, "port s0: 198.18.0.200 is not an address");
  check_refusal([&] { open(socket_port(kHost)); }, "ip link set host0 mtu 9000");
  HeapPool pool(1, 64);
  const UdpQueue squatter(pool, {.local = {kHost, kBoxPort + 1}});
  check_refusal([&] { open(socket_port(kHost, 1500)); }, "198.18.0.1:7411 is taken");
}

}  // namespace sumbox::test
