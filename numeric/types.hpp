// Element types and operations. The numbers are those of the wire and of the C API.
#pragma once

#include <cstddef>
#include <cstdint>

namespace sumbox {

enum class Type : uint8_t {
  float32 = 1,
  float64,
  float16,
  bfloat16,
  int8,
  uint8,
  int32,
  uint32,
  int64,
  uint64,
  boolean,
};

enum class Op : uint8_t { sum, product, min, max, avg };

constexpr bool is_known(Type type) { return type >= Type::float32 && type <= Type::boolean; }
constexpr bool is_known(Op op) { return op <= Op::avg; }
constexpr bool is_half(Type type) { return type == Type::float16 || type == Type::bfloat16; }

constexpr size_t size_of(Type type) {
  if (type == Type::float64 || type == Type::int64 || type == Type::uint64) return 8;
  if (type == Type::float32 || type == Type::int32 || type == Type::uint32) return 4;
  return is_half(type) ? 2 : 1;
}

const char* name_of(Type type);  // "float32" ... "bool"
const char* name_of(Op op);

// What to compute from the ranks' values.
struct Reduction {
  Type input = Type::float32;
  // Differs from the input only between fp32 and a 16-bit float, so that partial sums lose nothing.
  Type output = Type::float32;
  Op op = Op::sum;
  uint16_t divisor = 1;  // what avg divides by

  bool operator==(const Reduction&) const = default;
};

constexpr bool is_valid(const Reduction& reduction) {
  const auto [input, output, op, divisor] = reduction;
  const bool converts =
      (is_half(input) && output == Type::float32) || (input == Type::float32 && is_half(output));
  return is_known(input) && is_known(op) && (input == output || converts) && divisor > 0 &&
         !(input == Type::boolean && op == Op::avg);
}

}  // namespace sumbox
