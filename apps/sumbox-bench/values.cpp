#include "apps/sumbox-bench/values.hpp"

#include <algorithm>
#include <cmath>
#include <type_traits>
#include <vector>

namespace sumbox::bench {
namespace {

// The output function of SplitMix64.
uint64_t scrambled(uint64_t word) {
  word = (word ^ word >> 30) * 0xbf58476d1ce4e5b9;
  word = (word ^ word >> 27) * 0x94d049bb133111eb;
  return word ^ word >> 31;
}

int sign_position(const ElementType& type) { return static_cast<int>(8 * type.bytes) - 1; }
int exponent_bias(const ElementType& type) {
  return (1 << (sign_position(type) - type.mantissa_bits - 1)) - 1;
}
uint64_t low_bytes(uint64_t word, size_t bytes) { return word & (UINT64_MAX >> (64 - 8 * bytes)); }

template <typename Number>
Number combine(sumbox_op op, Number a, Number b) {
  if (op == SUMBOX_MIN) return std::min(a, b);
  if (op == SUMBOX_MAX) return std::max(a, b);
  if constexpr (std::is_floating_point_v<Number>) {
    return op == SUMBOX_PRODUCT ? a * b : a + b;
  } else if constexpr (std::is_same_v<Number, bool>) {
    return op == SUMBOX_PRODUCT ? a && b : a || b;
  } else {
    const auto wide_a = static_cast<uint64_t>(static_cast<int64_t>(a));  // unsigned, so it wraps
    const auto wide_b = static_cast<uint64_t>(static_cast<int64_t>(b));
    return static_cast<Number>(op == SUMBOX_PRODUCT ? wide_a * wide_b : wide_a + wide_b);
  }
}

// What is left of an input or a result once it has crossed the network.
double after_wire(const Case& test, double value) {
  const bool adds = test.op == SUMBOX_SUM || test.op == SUMBOX_AVG;
  const auto* wire = std::ranges::find(kTypes, test.wire_type, &ElementType::id);
  if (test.type.id != SUMBOX_FLOAT32 || !adds || wire == kTypes.end()) return value;
  return decode_float(*wire, encode_float(*wire, value));
}

}  // namespace

double decode_float(const ElementType& type, uint64_t bits) {
  const uint64_t sign = uint64_t{1} << sign_position(type);
  const uint64_t hidden_bit = uint64_t{1} << type.mantissa_bits;
  const auto exponent = static_cast<int>((bits & ~sign) >> type.mantissa_bits);
  const uint64_t mantissa = bits % hidden_bit + (exponent > 0 ? hidden_bit : 0);
  const double magnitude =
      std::ldexp(static_cast<double>(mantissa),
                 std::max(exponent, 1) - exponent_bias(type) - type.mantissa_bits);
  return (bits & sign) != 0 ? -magnitude : magnitude;
}

uint64_t encode_float(const ElementType& type, double value) {
  const uint64_t sign = uint64_t{std::signbit(value)} << sign_position(type);
  const int bias = exponent_bias(type);
  const int exponent = std::max(std::ilogb(value), 1 - bias);
  const auto mantissa = static_cast<uint64_t>(
      std::nearbyint(std::ldexp(std::abs(value), type.mantissa_bits - exponent)));
  // The mantissa's hidden bit, and any carry from rounding, add to the exponent.
  const uint64_t magnitude =
      (static_cast<uint64_t>(exponent + bias - 1) << type.mantissa_bits) + mantissa;
  const uint64_t infinity = static_cast<uint64_t>(2 * bias + 1) << type.mantissa_bits;
  return sign | std::min(magnitude, infinity);
}

uint64_t Values::input(uint32_t rank, uint64_t position) const {
  const ElementType& type = test_.type;
  position %= kPeriod;
  // The greatest of many random values is nearly always the same. So where one value wins, the
  // ranks take turns to differ from all the others: the result then varies, and needs every rank.
  const bool one_wins = reduces(test_.kind) && (test_.op == SUMBOX_MIN || test_.op == SUMBOX_MAX ||
                                                type.id == SUMBOX_BOOL);
  const uint64_t source = one_wins ? uint64_t{position % test_.ranks == rank} : rank;
  const uint64_t random = scrambled(scrambled(seed_) + source * kPeriod + position);

  if (type.id == SUMBOX_BOOL) return random & 1;
  if (!type.is_float()) {
    // Odd factors keep a wrapping product from reaching zero.
    return low_bytes(test_.op == SUMBOX_PRODUCT ? random | 1 : random, type.bytes);
  }
  // Every mantissa bit is used, so the order of folding shows. The logarithms average zero, so the
  // product of 1024 ranks stays in range.
  const double magnitude = 0.84 + 0.33 * std::ldexp(static_cast<double>(random >> 11), -53);
  return encode_float(type, (random & 1) != 0 ? -magnitude : magnitude);
}

template <typename Number>
Number Values::fold_inputs(uint64_t position) const {
  const uint32_t ranks = test_.ranks;
  std::vector<Number> values(ranks);
  for (uint32_t rank = 0; rank < ranks; ++rank) {
    const uint64_t bits = input(rank, position);
    if constexpr (std::is_floating_point_v<Number>) {
      values[rank] = static_cast<Number>(after_wire(test_, decode_float(test_.type, bits)));
    } else {
      values[rank] = static_cast<Number>(bits);
    }
  }
  for (uint32_t gap = 1; gap < ranks; gap *= 2) {
    for (uint32_t left = 0; left + gap < ranks; left += 2 * gap) {
      values[left] = combine<Number>(test_.op, values[left], values[left + gap]);
    }
  }
  if (test_.op != SUMBOX_AVG) return values[0];
  using Divisor = std::common_type_t<Number, int>;  // the number of ranks may not fit a byte
  return static_cast<Number>(values[0] / static_cast<Divisor>(ranks));
}

uint64_t Values::reduced(uint64_t position) const {
  switch (test_.type.id) {
    case SUMBOX_BOOL:
      return fold_inputs<bool>(position);
    case SUMBOX_INT8:
      return static_cast<uint8_t>(fold_inputs<int8_t>(position));
    case SUMBOX_UINT8:
      return fold_inputs<uint8_t>(position);
    case SUMBOX_INT32:
      return static_cast<uint32_t>(fold_inputs<int32_t>(position));
    case SUMBOX_UINT32:
      return fold_inputs<uint32_t>(position);
    case SUMBOX_INT64:
      return fold_inputs<int64_t>(position);
    case SUMBOX_UINT64:
      return fold_inputs<uint64_t>(position);
    case SUMBOX_FLOAT64:
      return encode_float(test_.type, fold_inputs<double>(position));
    default:  // the 16-bit floats too are folded in fp32
      return encode_float(test_.type, after_wire(test_, fold_inputs<float>(position)));
  }
}

}  // namespace sumbox::bench
