#include "dataplane/cores.hpp"

#include <doctest/doctest.h>

#include <condition_variable>
#include <deque>

#include "net/heap_pool.hpp"
#include "tests/unit/dataplane/bare_lane.hpp"

namespace sumbox {
namespace {

// Like a NIC with one queue, which takes one datagram at a time.
class NarrowPort final : public Port, private Queue {
 public:
  void put(Incoming datagram) {
    const std::lock_guard lock(mutex_);
    received_.push_back(std::move(datagram));
  }
  Reply take() {
    std::unique_lock lock(mutex_);
    REQUIRE(has_sent_.wait_for(lock, 60s, [this] { return !sent_.empty(); }));
    Reply reply = std::move(sent_.front());
    sent_.pop_front();
    return reply;
  }

  size_t queue_count() const override { return 1; }
  Queue& queue(size_t /*index*/) override { return *this; }
  Rate rate() const override { return Rate::unlimited(); }
  size_t backlog_packets() const override { return 64; }
  PortStatistics statistics() const override { return {}; }

 private:
  size_t receive(std::span<Incoming> burst, Time /*now*/) override {
    const std::lock_guard lock(mutex_);
    size_t count = 0;
    for (; count < burst.size() && !received_.empty(); received_.pop_front())
      burst[count++] = std::move(received_.front());
    return count;
  }
  size_t send(std::span<Outgoing> burst) override {
    const std::lock_guard lock(mutex_);
    sent_.push_back(read_reply(burst[0]));
    has_sent_.notify_one();
    return 1;
  }
  int descriptor() const override { return -1; }

  std::mutex mutex_;
  std::condition_variable has_sent_;
  std::deque<Incoming> received_;
  std::deque<Reply> sent_;
};

TEST_CASE("three cores share a port that has one queue") {
  constexpr Shape kShape{.ranks = 2, .chunk_bytes = 1024, .window = 8, .lanes = 3, .run = 1};
  HeapPool pool(1024, 2048);
  const std::array<std::unique_ptr<Port>, 1> ports{std::make_unique<NarrowPort>()};
  auto& port = static_cast<NarrowPort&>(*ports[0]);
  std::array<std::unique_ptr<Engine>, 3> engines;
  for (auto& engine : engines) engine = std::make_unique<CpuEngine>();
  Dataplane dataplane(engines, 1, pool);
  const Cores cores(dataplane, ports, {});

  const auto put = [&](Header header, uint8_t lane, std::span<const std::byte> payload = {}) {
    header.lane = lane;
    header.counter = 0;
    port.put(forge(pool, header, peer_of(header.rank), payload));
  };
  dataplane.apply(bare_group());
  for (uint8_t lane = 0; lane < 3; ++lane) {
    for (const uint16_t rank : {0, 1}) {
      put(bare_header(PacketType::probe, rank, 0), lane);
      put(bare_header(PacketType::probe, rank, port.take().header.sequence), lane);
      REQUIRE(port.take().header.has(flag::kConfirmed));
    }
  }
  dataplane.apply(plan::Start{3, kShape, {}});

  for (int32_t first = 0; first < 400; first += 8) {
    for (int32_t sequence = first; sequence < first + 8; ++sequence) {
      for (const uint16_t rank : {0, 1}) {
        put(bare_header(PacketType::contribution, rank, sequence), kShape.lane_of(sequence),
            int32_chunk(sequence + rank));
      }
    }
    for (int i = 0; i < 16; ++i) {
      const Reply result = port.take();
      CHECK(result.payload == int32_chunk(2 * static_cast<int32_t>(result.header.sequence) + 1));
    }
  }
}

}  // namespace
}  // namespace sumbox
