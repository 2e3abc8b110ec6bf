#include "worker/core/chunker.hpp"

#include <doctest/doctest.h>

#include <array>
#include <vector>

namespace sumbox {
namespace {

constexpr Shape kTwoRanks{.ranks = 2, .chunk_bytes = 64, .window = 8, .lanes = 1, .run = 1};

Request sum_of(std::span<const std::byte> input, std::span<std::byte> output) {
  Request request{{}, input, output};
  request.collective.count = input.size() / 4;
  return request;
}

TEST_CASE("a collective that reads an earlier one's output waits for it, and others do not") {
  std::array<std::byte, 64> a{};
  std::array<std::byte, 64> b{};
  std::array<std::byte, 64> c{};
  Chunker chunker(kTwoRanks, 0);
  chunker.post(sum_of(a, b));
  chunker.post(sum_of(a, c));
  chunker.post(sum_of(b, a));
  for (uint64_t sequence = 0; sequence < 2; ++sequence) {
    REQUIRE(chunker.peek().has_value());
    chunker.pop(sequence);
  }
  CHECK_FALSE(chunker.peek().has_value());
  chunker.delivered_below(1);
  CHECK(chunker.completed() == 1);
  CHECK(chunker.peek().has_value());
}

TEST_CASE("no chunk spans two ranks' blocks") {
  std::array<std::byte, 160> input{};
  std::array<std::byte, 80> output{};
  Request request = sum_of(input, output);
  request.collective.kind = Kind::reduce_scatter;
  request.collective.count = 20;
  Chunker chunker(kTwoRanks, 1);
  chunker.post(request);

  std::vector<std::array<size_t, 3>> pieces;  // offset, bytes given, bytes kept
  while (const auto piece = chunker.peek()) {
    pieces.push_back({piece->chunk.offset, piece->source.size(), piece->destination.size()});
    chunker.pop(pieces.size() - 1);
  }
  CHECK(pieces == decltype(pieces){{0, 64, 0}, {16, 16, 0}, {20, 64, 64}, {36, 16, 16}});
}

TEST_CASE("the blocks of an all-gather take turns of 32 KiB") {
  constexpr size_t kCount = 10000;
  std::vector<std::byte> output(2 * kCount * 4);
  Request request = sum_of(std::span(output).first(kCount * 4), output);
  request.collective.kind = Kind::all_gather;
  Chunker chunker({.ranks = 2, .chunk_bytes = 8192, .window = 8, .lanes = 1, .run = 1}, 0);
  chunker.post(request);

  std::vector<size_t> offsets;
  while (const auto piece = chunker.peek()) {
    offsets.push_back(piece->chunk.offset);
    chunker.pop(offsets.size() - 1);
  }
  CHECK(offsets == decltype(offsets){0, 2048, 4096, 6144, 10000, 12048, 14096, 16144, 8192, 18192});
}

}  // namespace
}  // namespace sumbox
