// SUMBOX_WIRE: fp32 sums that cross the network as 16-bit floats. The box folds such a chunk as it
// does any other of that type, and only the ranks convert.
#pragma once

#include <cstddef>
#include <span>

#include "protocol/chunk.hpp"

namespace sumbox {

// The top bit of a chunk's ordinal says that its ranks hold fp32, whatever its types. The box
// compares it with the rest, so ranks cannot differ about it unnoticed.
inline constexpr uint16_t kRoundedBit = 0x8000;
// Ranks that were told to replay from different chunks must differ in their ordinals.
static_assert(3 * Shape::kMaxWindow < kRoundedBit);

inline bool is_rounded(const Chunk& chunk) { return (chunk.ordinal & kRoundedBit) != 0; }

// A copy must keep its bits, min and max must give one of their inputs, and a product's errors
// would add up over the ranks.
inline bool may_be_rounded(const Chunk& chunk) {
  return !copies(chunk.kind) && chunk.kind != Kind::barrier && chunk.input == Type::float32 &&
         chunk.output == Type::float32 && (chunk.op == Op::sum || chunk.op == Op::avg);
}

// "fp32", "bf16" or "fp16", as SUMBOX_WIRE names them.
const char* wire_name(Type wire);

// Between a chunk's bytes in a rank's memory and in a packet.
inline size_t bytes_in_memory(const Chunk& chunk, size_t payload_bytes) {
  return is_rounded(chunk) ? payload_bytes * 2 : payload_bytes;
}
inline size_t bytes_in_payload(const Chunk& chunk, size_t memory_bytes) {
  return is_rounded(chunk) ? memory_bytes / 2 : memory_bytes;
}
void pack(const Chunk& chunk, std::span<const std::byte> memory, std::byte* payload);
void unpack(const Chunk& chunk, std::span<const std::byte> payload, std::byte* memory);

}  // namespace sumbox
