// A memif port, with DPDK's own client in the same process.
#include <sys/socket.h>
#include <sys/un.h>

#include <cstring>
#include <filesystem>
#include <fstream>

#include "memif_folder.hpp"
#include "net/dpdk/device.hpp"
#include "served_port.hpp"

namespace sumbox::test {
namespace {

namespace fs = std::filesystem;

class MemifClient {
 public:
  explicit MemifClient(const fs::path& path)
      : device_(box_port(Driver::memif),
                {.arguments = "bsize=10240,rsize=6",
                 .socket_path = path,
                 .ring_frames = 64,
                 .is_worker = true},
                pool_.get()) {
    REQUIRE(eventually([&] { return device_.has_link(); }));
    collect();  // which gives the server buffers to send in
  }

  void inject(const Bytes& frame) {
    rte_mbuf* mbuf = rte_pktmbuf_alloc(pool_.get());
    std::memcpy(rte_pktmbuf_append(mbuf, frame.size()), frame.data(), frame.size());
    REQUIRE(rte_eth_tx_burst(device_.id(), 0, &mbuf, 1) == 1);
  }

  std::vector<Bytes> collect() {
    std::vector<Bytes> frames;
    for (rte_mbuf* mbuf = nullptr; rte_eth_rx_burst(device_.id(), 0, &mbuf, 1) == 1;) {
      const auto* start = rte_pktmbuf_mtod(mbuf, const std::byte*);
      frames.emplace_back(start, start + mbuf->data_len);
      rte_pktmbuf_free(mbuf);
    }
    return frames;
  }

 private:
  dpdk::Mempool pool_{{.mbufs = 1024, .frame_bytes = 10240}};
  dpdk::Device device_;
};

}  // namespace

TEST_CASE_FIXTURE(MemifFolder, "a memif port exchanges jumbo frames, and waits for a full ring") {
  for (const std::optional<uint16_t> vlan : {std::optional<uint16_t>{}, {42}}) {
    settings.vlan = vlan;
    ServedPort box(settings, 2);
    CHECK(box.port.rate().is_unlimited());
    CHECK(!box.port.statistics().link_up);
    box.take(0);
    MemifClient client(settings.device);
    CHECK(box.port.statistics().link_up);

    const auto saw = [&](const Bytes& frame) {
      const std::vector<Bytes> frames = client.collect();
      return std::count(frames.begin(), frames.end(), frame) == 1;
    };
    for (unsigned round = 0; round < 150; ++round) {
      const Bytes payload = pattern(8972 - round, round);
      client.inject(frame_to_box({}, udp_datagram(5000, kBoxPort + 1, payload), vlan));
      const auto arrived = box.take(1);
      check_contents(arrived, {payload});
      send_all(box.port.queue(0), box.pool, arrived[0].from, {payload}, 1);
      REQUIRE(
          saw(frame_to_host({}, summed_datagram(kBox, kHost, kBoxPort + 1, 5000, payload), vlan)));
    }

    std::vector<Outgoing> burst(100);
    for (Outgoing& datagram : burst) {
      datagram = outgoing(box.pool, {{kHost, 5000}, kHostMac}, pattern(1000, 1));
    }
    CHECK(box.port.queue(0).send(burst) == 64);
    CHECK(box.pool.in_use() == 36);
    CHECK(client.collect().size() == 64);
    CHECK(box.port.queue(0).send(std::span(burst).subspan(64)) == 36);
    CHECK(client.collect().size() == 36);
    CHECK(box.pool.in_use() == 0);
  }
  CHECK(!fs::exists(settings.device));
}

TEST_CASE_FIXTURE(MemifFolder, "a port that sends nothing for long drops what it is given") {
  ServedPort box(settings);
  Queue& queue = box.port.queue(0);
  std::array<Incoming, Queue::kBurst> burst;
  Outgoing datagram = outgoing(box.pool, {{kHost, 5000}, kHostMac}, pattern(1000, 1));
  for (const Duration waited : {0ms, 199ms, 200ms}) {
    queue.receive(burst, Time(1h + waited));
    CHECK(queue.send({&datagram, 1}) == (waited == 200ms ? 1 : 0));
  }
  CHECK(box.drops("send_stalled") == 1);
  CHECK(box.advises("memif client"));
  CHECK(box.pool.in_use() == 0);
}

TEST_CASE_FIXTURE(MemifFolder, "a memif port replaces a dead socket, and no other file") {
  const auto open = [&] { open_ports({settings}, 1, kMiB, 0); };
  {
    const Descriptor listener(socket(AF_UNIX, SOCK_SEQPACKET, 0));
    sockaddr_un address{.sun_family = AF_UNIX};
    settings.device.copy(address.sun_path, sizeof address.sun_path - 1);
    REQUIRE(bind(listener.get(), reinterpret_cast<sockaddr*>(&address), sizeof address) == 0);
    REQUIRE(listen(listener.get(), 1) == 0);
    check_refusal(open, "is taken");
  }
  CHECK_NOTHROW(open());
  const std::string short_path = settings.device;
  settings.device.resize(100, 'x');
  CHECK_NOTHROW(open());
  settings.device = short_path;

  std::ofstream(settings.device) << "precious";
  check_refusal(open, "is taken");
  settings.device = folder / "absent" / "socket";
  check_refusal(open, "create its directory");
  settings.device = folder / "a,role=client";
  check_refusal(open, "rename it");
  settings.device = folder / std::string(108, 'x');
  check_refusal(open, "shorten it");
}

}  // namespace sumbox::test
