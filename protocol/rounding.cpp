#include "protocol/rounding.hpp"

#include <cstring>

#include "numeric/fold.hpp"

namespace sumbox {
namespace {

// The sum of one input is that input, rounded by the box's own rules.
void convert(std::span<const std::byte> from, Type from_type, std::byte* to, Type to_type) {
  const std::byte* const input = from.data();
  fold({{from_type, to_type}, &input, 1, to, from.size() / size_of(from_type)});
}

}  // namespace

const char* wire_name(Type wire) {
  if (wire == Type::bfloat16) return "bf16";
  return wire == Type::float16 ? "fp16" : "fp32";
}

void pack(const Chunk& chunk, std::span<const std::byte> memory, std::byte* payload) {
  if (is_rounded(chunk)) return convert(memory, Type::float32, payload, chunk.input);
  std::memcpy(payload, memory.data(), memory.size());
}

void unpack(const Chunk& chunk, std::span<const std::byte> payload, std::byte* memory) {
  if (is_rounded(chunk)) return convert(payload, chunk.output, memory, Type::float32);
  std::memcpy(memory, payload.data(), payload.size());
}

}  // namespace sumbox
