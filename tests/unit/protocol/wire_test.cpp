#include "protocol/wire.hpp"

#include <doctest/doctest.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "tests/sim/checked_pool.hpp"

namespace sumbox {
namespace {

Header every_field_set() {
  Header header;
  header.type = PacketType::query;
  header.path = 2;
  header.tally = 17;
  header.flags = flag::kRepair | flag::kMulticast;
  header.lane = 5;
  header.group = 0x0102;
  header.rank = 0x0304;
  header.epoch = 0x05060708;
  header.sequence = 0x1112131415161718;
  header.chunk.count = 0x2122232425262728;
  header.chunk.offset = 0x3132333435363738;
  header.chunk.ordinal = 0x4142;
  header.chunk.root = 0x4344;
  header.chunk.divisor = 0x4546;
  header.chunk.kind = Kind::reduce_scatter;
  header.chunk.op = Op::avg;
  header.chunk.input = Type::float32;
  header.chunk.output = Type::bfloat16;
  header.counter = 0x5152;
  header.limit = 0x5354;
  header.timestamp = 0x55565758;
  header.cookie = 0x6162636465666768;
  return header;
}

std::vector<std::byte> datagram_with(size_t payload_bytes) {
  sim::CheckedPool pool(1, payload_bytes);
  Buffer payload = pool.allocate();
  for (size_t i = 0; i < payload_bytes; ++i) payload.data()[i] = static_cast<std::byte>(i * 7);
  return sim::flatten(seal(every_field_set(), {}, Payload(std::move(payload))));
}

TEST_CASE("version 1 of the header is laid out as the manual says") {
  // clang-format off
  std::array<uint8_t, 64> expected = {
      1, 0x23, 0x8b, 5, 0, 0, 0, 0,
      0x02, 0x01, 0x04, 0x03, 0x08, 0x07, 0x06, 0x05,
      0x18, 0x17, 0x16, 0x15, 0x14, 0x13, 0x12, 0x11,
      0x28, 0x27, 0x26, 0x25, 0x24, 0x23, 0x22, 0x21,
      0x38, 0x37, 0x36, 0x35, 0x34, 0x33, 0x32, 0x31,
      0x42, 0x41, 0x44, 0x43, 0x46, 0x45, 0x42, 0x41,
      0x52, 0x51, 0x54, 0x53, 0x58, 0x57, 0x56, 0x55,
      0x68, 0x67, 0x66, 0x65, 0x64, 0x63, 0x62, 0x61};
  // clang-format on
  const std::vector<std::byte> datagram = datagram_with(8896);
  const uint64_t checksum =
      XXH3_64bits_withSeed(expected.data(), 64, XXH3_64bits(&datagram[64], 8896));
  std::memcpy(&expected[4], &checksum, 4);
  CHECK(std::memcmp(datagram.data(), expected.data(), 64) == 0);
}

TEST_CASE("any flipped bit and any lost tail is caught") {
  std::vector<std::byte> datagram = datagram_with(320);
  Header header;
  REQUIRE(unseal(datagram, header) == Verdict::accepted);
  for (size_t bit = 0; bit < 8 * datagram.size(); ++bit) {
    datagram[bit / 8] ^= std::byte{1} << bit % 8;
    CHECK(unseal(datagram, header) == (bit < 8 ? Verdict::bad_version : Verdict::bad_checksum));
    datagram[bit / 8] ^= std::byte{1} << bit % 8;
  }
  for (size_t size = 0; size < datagram.size(); ++size) {
    CHECK(unseal(std::span(datagram).first(size), header) ==
          (size < 64 ? Verdict::too_short : Verdict::bad_checksum));
  }
}

TEST_CASE("one set bit anywhere makes a chunk not zero") {
  std::vector<std::byte> bytes(200);
  CHECK(is_all_zero(bytes));
  for (std::byte& byte : bytes) {
    byte = std::byte{0x80};  // as in -0.0
    CHECK_FALSE(is_all_zero(bytes));
    byte = std::byte{0};
  }
  CHECK_FALSE(is_all_zero(std::vector(200, std::byte{1})));
}

}  // namespace
}  // namespace sumbox
