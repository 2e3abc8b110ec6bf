#include "dataplane/runtime/cores.hpp"

#include <doctest/doctest.h>

#include <random>

#include "net/heap_pool.hpp"
#include "tests/unit/dataplane/fake_port.hpp"

namespace sumbox {
namespace {

// Three lanes on real threads, with a started group of two ranks.
class ThreeCores {
 public:
  ThreeCores(size_t queues, bool has_descriptors, const CoreSettings& settings)
      : ports_{std::make_unique<FakePort>(queues, has_descriptors)},
        cores(std::in_place, dataplane, ports_, settings) {
    dataplane.apply(bare_group());
    for (uint8_t lane = 0; lane < 3; ++lane) {
      for (const uint16_t rank : {0, 1}) {
        put(bare_header(PacketType::probe, rank, 0), lane);
        put(bare_header(PacketType::probe, rank, port().take().header.sequence), lane);
        REQUIRE(port().take().header.has(flag::kConfirmed));
      }
    }
    dataplane.apply(plan::Start{3, kShape, {}, std::vector<uint8_t>(kShape.ranks, 1)});
    dataplane.apply(plan::SetWindow{3, kShape.window});
  }

  FakePort& port() { return static_cast<FakePort&>(*ports_[0]); }

  // Nothing is sent twice, so one lost datagram would leave a result missing.
  void sum_one_window() {
    std::set<std::pair<uint64_t, uint32_t>> awaited;
    for (const int32_t end = sequence_ + 8; sequence_ < end; ++sequence_) {
      for (const uint16_t rank : {0, 1}) {
        put(bare_header(PacketType::contribution, rank, sequence_), kShape.lane_of(sequence_),
            int32_chunk(sequence_ + rank));
        awaited.emplace(sequence_, peer_of(rank).endpoint.address.value);
      }
    }
    while (!awaited.empty()) {
      const Reply result = port().take();
      REQUIRE(awaited.erase({result.header.sequence, result.to.endpoint.address.value}) == 1);
      REQUIRE(result.payload == int32_chunk(2 * static_cast<int32_t>(result.header.sequence) + 1));
    }
  }

  template <class Condition>
  void sum_until(Condition is_met) {
    const Time give_up = std::chrono::steady_clock::now() + 60s;
    while (!is_met()) {
      REQUIRE(std::chrono::steady_clock::now() < give_up);
      sum_one_window();
    }
  }

  uint64_t moves() const { return (*cores)[0].moves() + (*cores)[1].moves() + (*cores)[2].moves(); }

 private:
  static constexpr Shape kShape{.ranks = 2, .chunk_bytes = 1024, .window = 8, .lanes = 3, .run = 1};

  void put(Header header, uint8_t lane, std::span<const std::byte> payload = {}) {
    header.lane = lane;
    header.counter = 0;
    header.lead = header.sequence % kShape.window;
    port().put(forge(pool_, header, peer_of(header.rank), payload));
  }

  HeapPool pool_{1024, 2048};
  std::array<std::unique_ptr<Port>, 1> ports_;
  std::array<std::unique_ptr<Engine>, 3> engines_{
      std::make_unique<CpuEngine>(), std::make_unique<CpuEngine>(), std::make_unique<CpuEngine>()};
  int32_t sequence_ = 0;

 public:
  Dataplane dataplane{engines_, 1, pool_};
  std::optional<Cores> cores;
};

Schedule shuffle_lanes(Schedule schedule, std::span<const Duration> busy, Duration /*elapsed*/) {
  static std::minstd_rand random(1);
  for (size_t lane = 0; lane < busy.size(); ++lane) {
    schedule.placement.core_of[lane] = random() % busy.size();
  }
  return schedule;
}

Schedule all_on_the_last_core(Schedule schedule, std::span<const Duration> busy,
                              Duration /*elapsed*/) {
  schedule.placement.core_of.fill(busy.size() - 1);
  return schedule;
}

TEST_CASE("lanes that move all the time lose no datagram and change no sum") {
  for (const size_t queues : {1, 3}) {
    for (const bool has_descriptors : {false, true}) {
      CAPTURE(queues);
      CAPTURE(has_descriptors);
      ThreeCores box(queues, has_descriptors, {.policy = shuffle_lanes});
      box.sum_until([&] { return box.moves() >= 100; });
      box.cores.reset();
      for (const auto& drops : box.dataplane.drops()) CHECK(drops.second == 0);
      CHECK(box.port().threads_that_served(queues - 1) == 3);
    }
  }
}

TEST_CASE("a core that has given its lane away does no work") {
  ThreeCores box(3, true, {.policy = all_on_the_last_core});
  const Cores& cores = *box.cores;
  box.sum_until([&] { return cores[2].moves() == 2; });
  CHECK(cores.core_of(0) == 2);
  CHECK(cores.core_of(1) == 2);

  const std::array before = {cores[0].busy(), cores[1].busy(), cores[2].busy()};
  for (int i = 0; i < 10; ++i) box.sum_one_window();
  CHECK(cores[0].busy() == before[0]);
  CHECK(cores[1].busy() == before[1]);
  CHECK(cores[2].busy() > before[2]);
}

TEST_CASE("each lane has its own queue of a port, and ports with a single queue are dealt out") {
  std::vector<std::unique_ptr<Port>> ports;
  for (const size_t queues : {1, 1, 2}) ports.push_back(std::make_unique<FakePort>(queues, true));
  HeapPool pool(16, 2048);
  CpuEngine engine;
  std::vector<Doorbell> doorbells(2);
  for (const uint8_t index : {0, 1}) {
    Lane lane(index, ports.size(), engine, pool);
    const LaneRunner runner(index, lane, ports, doorbells);
    const std::array expected = {ports[index]->queue(0).descriptor(),
                                 ports[2]->queue(index).descriptor()};
    CHECK(std::ranges::equal(runner.descriptors(), expected));
  }
}

TEST_CASE("polling cores keep their lanes") {
  ThreeCores box(1, false, {.polling = true, .policy = all_on_the_last_core});
  const Time until = std::chrono::steady_clock::now() + 10 * Schedule::kReviewInterval;
  box.sum_until([&] { return std::chrono::steady_clock::now() > until; });
  CHECK(box.moves() == 0);
}

}  // namespace
}  // namespace sumbox
