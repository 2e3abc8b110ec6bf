#include "worker/core/stream/cutter.hpp"

#include <doctest/doctest.h>

#include <array>
#include <vector>

#include "net/lazy_pool.hpp"
#include "worker/core/stream/replay_log.hpp"

namespace sumbox {
namespace {

Collective of_floats(Kind kind, uint64_t count, std::span<const std::byte> input,
                     std::span<std::byte> output) {
  return {Chunk{.count = count, .kind = kind}, input, output};
}

TEST_CASE("collectives conflict if one writes memory that the other uses") {
  std::array<std::byte, 256> memory{};
  const auto sum = [&](size_t input, size_t output) {
    return of_floats(Kind::all_reduce, 16, std::span(memory).subspan(input, 64),
                     std::span(memory).subspan(output, 64));
  };
  for (const bool in_order : {false, true}) {
    CHECK_FALSE(conflict(sum(0, 64), sum(0, 128), in_order));
    CHECK_FALSE(conflict(sum(0, 0), sum(64, 64), in_order));
    CHECK(conflict(sum(0, 64), sum(124, 192), in_order));
    CHECK(conflict(sum(0, 64), sum(192, 124), in_order));
    CHECK(conflict(sum(64, 0), sum(192, 124), in_order) == !in_order);
  }
}

TEST_CASE("no piece spans two ranks' blocks") {
  std::array<std::byte, 160> input{};
  std::array<std::byte, 80> output{};
  Cutter cutter(1, 2);
  cutter.add(of_floats(Kind::reduce_scatter, 20, input, output));

  std::vector<std::array<size_t, 3>> pieces;  // offset, bytes given, bytes kept
  while (!cutter.empty()) {
    const Piece piece = cutter.cut(16, 8192);
    pieces.push_back({piece.first.offset, piece.input.size(), piece.output.size()});
    CHECK(piece.is_last == cutter.empty());
  }
  CHECK(pieces == decltype(pieces){{0, 64, 0}, {16, 16, 0}, {20, 64, 64}, {36, 16, 16}});
}

TEST_CASE("the log keeps a copy until every rank has its result, or it is a window behind") {
  constexpr uint32_t kWindow = 64;
  std::vector<std::byte> tensor(1000 * Shape::kChunkStep, std::byte{1});
  for (const uint64_t lead : {0, 5, 1000}) {
    LazyPool pool(ReplayLog::copies_for(kWindow), Shape::kChunkStep);
    ReplayLog log({2, Shape::kChunkStep, kWindow, 1, 1}, 0, pool);
    log.replay(0, std::array{1U});
    log.post(of_floats(Kind::all_reduce, tensor.size() / 4, tensor, tensor));
    const std::vector<std::byte> result(Shape::kChunkStep, std::byte{2});
    for (uint64_t sequence = 0; sequence < 500; ++sequence) {
      REQUIRE(log.prepare(0, sequence, 1) == 1);
      const auto kept = std::min<uint64_t>({sequence, lead, kWindow});
      REQUIRE(pool.in_use() == kept + 1);
      REQUIRE(log.can_replay(sequence - kept));
      REQUIRE(log.deliver(0, sequence, result));
      REQUIRE(log.lowest_missing() == sequence);  // until it is in the tensor
      log.write_results();
      log.retire(0, sequence + 1);
      log.acknowledge(0, sequence + 1 - std::min(lead, sequence + 1));
    }
  }
}

TEST_CASE("the blocks of an all-gather take turns of 32 KiB, however long the runs are") {
  constexpr size_t kCount = 10000;
  std::vector<std::byte> output(2 * kCount * 4);
  for (const uint32_t run : {1, 3, 16}) {
    LazyPool pool(32, 8192);
    ReplayLog log({.ranks = 2, .chunk_bytes = 8192, .window = 16, .lanes = 1, .run = 1}, 0, pool);
    log.replay(0, std::array{1U});
    log.post(of_floats(Kind::all_gather, kCount, std::span(output).first(kCount * 4), output));

    std::vector<size_t> offsets;
    while (uint32_t ready = log.prepare(0, offsets.size(), run)) {
      for (; ready > 0; --ready) offsets.push_back(log.entry(0, offsets.size()).chunk.offset);
    }
    CHECK(offsets ==
          decltype(offsets){0, 2048, 4096, 6144, 10000, 12048, 14096, 16144, 8192, 18192});
  }
}

}  // namespace
}  // namespace sumbox
