// A lane's batches, on an engine that ends them only when the test says so.
#include <doctest/doctest.h>

#include <deque>

#include "tests/unit/dataplane/bare_lane.hpp"

namespace sumbox {
namespace {

struct ManualEngine final : Engine {
  struct Batch {
    uint32_t number;
    std::vector<FoldJob> jobs;
  };

  void submit(uint32_t batch, std::span<const FoldJob> jobs) override {
    in_flight.push_back({batch, {jobs.begin(), jobs.end()}});
  }
  std::optional<Completion> poll() override { return std::exchange(ended, std::nullopt); }
  uint64_t worthwhile_bytes() const override { return worthwhile; }

  void finish_oldest() {
    for (const FoldJob& job : in_flight.front().jobs) fold(job);
    ended = {in_flight.front().number, true};
    in_flight.pop_front();
  }

  uint64_t worthwhile = 0;
  std::deque<Batch> in_flight;
  std::optional<Completion> ended;
};

struct ManualLane {
  // The slot's sum is 2 * sequence + 1.
  void fill_slot(int32_t sequence) {
    for (const uint16_t rank : {0, 1}) {
      lane.send(bare_header(PacketType::contribution, rank, sequence),
                int32_chunk(sequence + rank));
    }
  }

  // Leaves the oldest batch on a hung GPU, and returns the output of its first job.
  std::byte* abandon_oldest() {
    engine.ended = {.batch = engine.in_flight.front().number, .succeeded = false, .abandoned = 1};
    return engine.in_flight.front().jobs.at(0).output;
  }

  BareLane lane{Rate::unlimited(), std::make_unique<ManualEngine>()};
  ManualEngine& engine = static_cast<ManualEngine&>(*lane.engines[0]);
};

TEST_CASE_FIXTURE(ManualLane, "a batch waits to grow only while another is in flight") {
  engine.worthwhile = 3 * 2 * 1024;  // three slots
  fill_slot(0);
  REQUIRE(engine.in_flight.size() == 1);
  fill_slot(1);
  fill_slot(2);
  CHECK(engine.in_flight.size() == 1);

  SUBCASE("until it is worthwhile") {
    fill_slot(3);
    CHECK(engine.in_flight.at(1).jobs.size() == 3);
  }
  SUBCASE("or until the engine has nothing to do") {
    engine.finish_oldest();
    CHECK(lane.advance().at(0).payload == int32_chunk(1));
    lane.advance();
    CHECK(engine.in_flight.at(0).jobs.size() == 2);
    engine.finish_oldest();
    CHECK(lane.advance().at(0).payload == int32_chunk(3));
  }
}

TEST_CASE_FIXTURE(ManualLane, "a hung GPU that wakes up can spoil no result and no other buffer") {
  fill_slot(2);
  std::byte* const abandoned = abandon_oldest();
  CHECK(lane.advance().at(0).payload == int32_chunk(5));
  CHECK(lane.dataplane.failed_batches() == 1);

  BareLane healthy;
  for (const uint16_t rank : {0, 1}) {
    healthy.send(bare_header(PacketType::contribution, rank, 2), int32_chunk(1));
  }
  REQUIRE(lane.pool.in_use() == healthy.pool.in_use() + 1);

  std::fill_n(abandoned, 1024, std::byte{0x5a});
  const std::vector<Reply> replies = lane.send(bare_header(PacketType::query, 0, 2));
  CHECK(replies.at(0).payload == int32_chunk(5));
}

TEST_CASE_FIXTURE(ManualLane, "an abandoned batch waits for a buffer if the pool has none") {
  fill_slot(0);
  std::vector<Buffer> all_others;
  while (Buffer buffer = lane.pool.allocate()) all_others.push_back(std::move(buffer));
  abandon_oldest();
  CHECK(lane.advance().empty());

  all_others.pop_back();
  CHECK(lane.advance().at(0).payload == int32_chunk(1));
}

}  // namespace
}  // namespace sumbox
