#include "tests/oracle/oracle.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>
#include <stdexcept>
#include <type_traits>

namespace sumbox::oracle {
namespace {

using Bytes = std::vector<std::byte>;

// A 16-bit float, from its definition: a sign and a whole number of steps, whose size doubles with
// each exponent.
class HalfFormat {
 public:
  explicit HalfFormat(int fraction_bits)
      : steps_(1 << fraction_bits),
        fraction_bits_(fraction_bits),
        least_exponent_(2 - (1 << (14 - fraction_bits))),
        infinity_(0x8000 - steps_),
        magnitudes_(0x8000, NAN) {
    for (int bits = 0; bits < infinity_; ++bits) {
      const int doublings = std::max(bits / steps_ - 1, 0);
      magnitudes_[bits] = std::ldexp(static_cast<float>(bits - doublings * steps_),
                                     least_exponent_ + doublings - fraction_bits_);
    }
    magnitudes_[infinity_] = INFINITY;
  }

  float decode(uint16_t bits) const {
    return bits < 0x8000 ? magnitudes_[bits] : -magnitudes_[bits - 0x8000];
  }

  uint16_t encode(double value) const {
    if (std::isnan(value)) return infinity_ + steps_ / 2;
    const int sign = std::signbit(value) ? 0x8000 : 0;
    if (std::isinf(value)) return sign + infinity_;
    const int exponent = std::max(std::ilogb(value), least_exponent_);
    const long steps = std::lrint(std::ldexp(std::fabs(value), fraction_bits_ - exponent));
    return sign + std::min<long>((exponent - least_exponent_) * steps_ + steps, infinity_);
  }

 private:
  int steps_;
  int fraction_bits_;
  int least_exponent_;
  int infinity_;
  std::vector<float> magnitudes_;
};

const HalfFormat& format_of(Type type) {
  static const HalfFormat float16(10);
  static const HalfFormat bfloat16(7);
  return type == Type::float16 ? float16 : bfloat16;
}

template <class T>
T read(Type type, const std::byte* from) {
  if constexpr (std::is_same_v<T, float>) {
    if (is_half(type)) return format_of(type).decode(read<uint16_t>(type, from));
  }
  T value;
  std::memcpy(&value, from, sizeof(value));
  return type == Type::boolean ? static_cast<T>(value != 0) : value;
}

template <class T>
void write(Type type, T value, std::byte* to) {
  if constexpr (std::is_floating_point_v<T>) {
    if (is_half(type)) return write<uint16_t>(type, format_of(type).encode(value), to);
    if (std::isnan(value)) value = std::numeric_limits<T>::quiet_NaN();
  }
  std::memcpy(to, &value, sizeof(value));
}

template <class T>
T apply(Op op, T a, T b) {
  const bool selects = op == Op::min || op == Op::max;
  if constexpr (std::is_floating_point_v<T>) {
    if (!selects) return op == Op::product ? a * b : a + b;
    if (std::isnan(a) || std::isnan(b)) return NAN;
    if (a == b) return std::signbit(a) == (op == Op::min) ? a : b;
  } else if (!selects) {
    T wrapped;
    op == Op::product ? __builtin_mul_overflow(a, b, &wrapped)
                      : __builtin_add_overflow(a, b, &wrapped);
    return wrapped;
  }
  return op == Op::min ? std::min(a, b) : std::max(a, b);
}

template <class T>
Bytes reduce_as(const Reduction& reduction, const std::vector<Bytes>& inputs) {
  const size_t input_size = size_of(reduction.input);
  const size_t output_size = size_of(reduction.output);
  const size_t elements = inputs[0].size() / input_size;
  const bool is_or = reduction.input == Type::boolean && reduction.op == Op::sum;
  const Op op = is_or ? Op::max : reduction.op;

  Bytes result(elements * output_size);
  std::vector<T> values(inputs.size());
  for (size_t element = 0; element < elements; ++element) {
    for (size_t rank = 0; rank < inputs.size(); ++rank) {
      values[rank] = read<T>(reduction.input, &inputs[rank][element * input_size]);
    }
    for (size_t count = values.size(); count > 1; count = (count + 1) / 2) {
      for (size_t i = 0; i < count; i += 2) {
        values[i / 2] = i + 1 < count ? apply(op, values[i], values[i + 1]) : values[i];
      }
    }
    const T value = op == Op::avg ? static_cast<T>(values[0] / reduction.divisor) : values[0];
    write(reduction.output, value, &result[element * output_size]);
  }
  return result;
}

}  // namespace

Bytes reduce(const Reduction& reduction, const std::vector<Bytes>& inputs) {
  const auto differs = [&](const Bytes& input) { return input.size() != inputs[0].size(); };
  if (inputs.empty() || std::any_of(inputs.begin(), inputs.end(), differs)) {
    throw std::invalid_argument("the oracle needs one or more inputs of equal length");
  }
  switch (reduction.input) {  // clang-format off
    case Type::float16:
    case Type::bfloat16:
    case Type::float32: return reduce_as<float>(reduction, inputs);
    case Type::float64: return reduce_as<double>(reduction, inputs);
    case Type::int8:    return reduce_as<int8_t>(reduction, inputs);
    case Type::boolean:
    case Type::uint8:   return reduce_as<uint8_t>(reduction, inputs);
    case Type::int32:   return reduce_as<int32_t>(reduction, inputs);
    case Type::uint32:  return reduce_as<uint32_t>(reduction, inputs);
    case Type::int64:   return reduce_as<int64_t>(reduction, inputs);
    case Type::uint64:  return reduce_as<uint64_t>(reduction, inputs);
  }  // clang-format on
  throw std::invalid_argument("the oracle does not know this type");
}

std::vector<Reduction> all_reductions(uint16_t divisor) {
  std::vector<Reduction> reductions;
  for (int input = 1; is_known(Type(input)); ++input) {
    for (int output = 1; is_known(Type(output)); ++output) {
      for (int op = 0; is_known(Op(op)); ++op) {
        const Reduction reduction{Type(input), Type(output), Op(op), divisor};
        if (is_valid(reduction)) reductions.push_back(reduction);
      }
    }
  }
  return reductions;
}

}  // namespace sumbox::oracle
