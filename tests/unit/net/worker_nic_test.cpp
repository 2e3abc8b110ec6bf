// A worker's DPDK NIC, cabled by memif to a box's port in the same process.
#include "net/dpdk/worker_nic.hpp"

#include <sys/mman.h>
#include <sys/wait.h>

#include "memif_folder.hpp"
#include "net/heap_pool.hpp"
#include "served_port.hpp"

namespace sumbox::test {
namespace {

using dpdk::WorkerNic;

constexpr Peer kToBox{{kBox, kBoxPort}};

bool is_readable(const Channel& channel, int wait_ms) {
  pollfd ready{channel.descriptor(), POLLIN};
  return poll(&ready, 1, wait_ms) == 1;
}

struct CabledWorker : MemifFolder {
  std::unique_ptr<WorkerNic> plug_in() const {
    const PortSettings own{.name = "memif:test",
                           .driver = Driver::memif,
                           .device = settings.device,
                           .address = {kHost, 24},
                           .mtu = 9000};
    auto made = std::make_unique<WorkerNic>(own, std::span(&own, 1));
    made->connect();
    return made;
  }

  // Sends until ARP has been answered, and returns the channel as the box sees it.
  Peer introduce(Channel& channel) {
    const Bytes hello = pattern(64, ++hellos);
    std::optional<Peer> seen;
    REQUIRE(box->serve_until([&] {
      for (const Incoming& datagram : std::exchange(box->arrived, {})) {
        if (std::ranges::equal(datagram.bytes.bytes(), hello)) seen = datagram.from;
      }
      Outgoing datagram = outgoing(pool, kToBox, hello, 3);
      if (!seen) channel.send({&datagram, 1});
      CHECK(datagram.source_index == 3);  // which the caller needs for any that it keeps
      return seen.has_value();
    }));
    return *seen;
  }

  void send_from_box(const Peer& to, const std::vector<Bytes>& all) {
    send_all(box->port.queue(0), box->pool, to, all);
  }

  HeapPool pool{400, kMaxMtu};
  unsigned hellos = 0;
  std::optional<ServedPort> box{settings};
  std::unique_ptr<WorkerNic> nic = plug_in();
};

}  // namespace

TEST_CASE_FIXTURE(CabledWorker,
                  "each channel of a NIC has its own UDP port, and wakes for its own") {
  CHECK(nic->route_to(kBox)->mtu == 9000);
  CHECK(!nic->route_to(Ipv4{0xc6130001}));
  const auto first = nic->open(pool);
  const auto second = nic->open(pool);
  const Peer to_first = introduce(*first);
  const Peer to_second = introduce(*second);
  CHECK(to_first.endpoint == Endpoint{kHost, 61000});
  CHECK(to_second.endpoint == Endpoint{kHost, 61001});

  const Time before = std::chrono::steady_clock::now();
  send_from_box(to_second, {pattern(8972, 1), pattern(64, 2)});
  CHECK(is_readable(*second, 10'000));
  check_contents(receive(*second, 2), {pattern(8972, 1), pattern(64, 2)});
  CHECK(second->latest_arrival() >= before - 1s);
  CHECK(second->latest_arrival() <= std::chrono::steady_clock::now());
  CHECK(!is_readable(*second, 0));
  CHECK(!is_readable(*first, 0));

  send_all(*first, pool, kToBox, {pattern(8972, 3)});
  check_contents(box->take(1), {pattern(8972, 3)});
}

TEST_CASE_FIXTURE(CabledWorker, "multicast reaches every channel on its group and port, no other") {
  const Endpoint group{{0xefc00001}, 6000};
  introduce(*nic->open(pool));
  const auto one = nic->listen(pool, group);
  auto two = nic->listen(pool, group);
  const auto other_port = nic->listen(pool, {group.address, 6001});
  const auto other_group = nic->listen(pool, {{0xefc00002}, 6000});
  send_from_box({group}, {pattern(500, 1)});
  const std::vector<Incoming> first = receive(*one, 1);
  check_contents(first, {pattern(500, 1)});
  std::ranges::fill(first.at(0).bytes.bytes(), std::byte{});  // as decrypting in place would
  check_contents(receive(*two, 1), {pattern(500, 1)});
  two.reset();
  send_from_box({group}, {pattern(500, 2)});
  check_contents(receive(*one, 1), {pattern(500, 2)});
  CHECK(!is_readable(*other_port, 0));
  CHECK(!is_readable(*other_group, 0));
}

TEST_CASE_FIXTURE(CabledWorker, "a channel that nobody reads costs the others no datagram") {
  const auto unread = nic->open(pool);
  const auto live = nic->open(pool);
  const Peer to_unread = introduce(*unread);
  const Peer to_live = introduce(*live);
  const std::vector<Bytes> flood(200, pattern(64, 1));
  for (unsigned round = 0; round < 40; ++round) {  // more than the NIC has buffers
    send_from_box(to_unread, flood);
    send_from_box(to_live, {pattern(64, round)});
    check_contents(receive(*live, 1), {pattern(64, round)});
  }
  std::vector<Incoming> kept;
  drain(*unread, kept);
  CHECK(kept.size() == dpdk::Demux::kMostWaiting - 1);
}

TEST_CASE_FIXTURE(CabledWorker, "a forked child gets no copy of a NIC's packet memory") {
  const auto channel = nic->open(pool);
  send_from_box(introduce(*channel), {pattern(500, 1)});
  const std::vector<Incoming> received = receive(*channel, 1);
  std::byte* page = received.at(0).bytes.data();
  page -= reinterpret_cast<uintptr_t>(page) % sysconf(_SC_PAGESIZE);
  const auto is_mapped = [page] { return msync(page, 1, MS_ASYNC) == 0; };

  const pid_t child = fork();
  if (child == 0) _exit(is_mapped() ? 1 : 0);
  int status = -1;
  REQUIRE(waitpid(child, &status, 0) == child);
  CHECK(status == 0);
  CHECK(is_mapped());
}

TEST_CASE_FIXTURE(CabledWorker, "a memif has one client, and that connects again to a new box") {
  check_refusal([&] { plug_in(); }, "no other process is on that port");
  const auto channel = nic->open(pool);
  introduce(*channel);
  box.reset();
  CHECK(eventually([&] {
    try {
      nic->connect();
      return false;
    } catch (const SetupError&) {
      return true;
    }
  }));
  box.emplace(settings);
  nic->connect();
  send_from_box(introduce(*channel), {pattern(500, 1)});
  check_contents(receive(*channel, 1), {pattern(500, 1)});
}

TEST_CASE_FIXTURE(CabledWorker,
                  "a port outlives clients that go away in the middle of its bursts") {
  nic.reset();
  const Peer to_worker{{kHost, 61000}, {2, 0, 198, 18, 0, 1}};
  const Outgoing jumbo = outgoing(box->pool, to_worker, pattern(8972, 1));
  const std::jthread flood([&](const std::stop_token& stop) {
    std::vector<Incoming> ignored;
    std::array<Outgoing, Queue::kBurst> burst;
    while (!stop.stop_requested()) {
      for (Outgoing& copy : burst) copy = {to_worker, 0, jumbo.header, jumbo.payload.share()};
      box->port.queue(0).send(burst);
      drain(box->port.queue(0), ignored);
    }
  });
  for (int client = 0; client < 20; ++client) {
    REQUIRE(eventually([&] { return !box->port.statistics().link_up; }));
    const auto passing = plug_in();
    const auto channel = passing->open(pool);
    REQUIRE(is_readable(*channel, 10'000));
  }
}

}  // namespace sumbox::test
