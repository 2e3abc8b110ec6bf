// The arithmetic of a reduction, written once for CPU vectors and for GPU threads.
#pragma once

#include <cstdint>
#include <type_traits>

#include "numeric/types.hpp"

// Always inlined, so that the linker never has copies built for different CPUs to choose from.
#ifdef __CUDACC__
#define SUMBOX_PORTABLE __host__ __device__ __forceinline__
#else
#define SUMBOX_PORTABLE inline __attribute__((always_inline))
#endif

namespace sumbox {

// How an element lies in memory (Stored), and what it is folded in (Wide).
template <class StoredAs, class FoldedAs = StoredAs>
struct Layout {
  using Stored = StoredAs;
  using Wide = FoldedAs;
};

// clang-format off
template <Type> struct Element;
template <> struct Element<Type::float32> : Layout<float> {};
template <> struct Element<Type::float64> : Layout<double> {};
template <> struct Element<Type::float16> : Layout<uint16_t, float> {};
template <> struct Element<Type::bfloat16> : Layout<uint16_t, float> {};
template <> struct Element<Type::int8> : Layout<int8_t> {};
template <> struct Element<Type::uint8> : Layout<uint8_t> {};
template <> struct Element<Type::int32> : Layout<int32_t> {};
template <> struct Element<Type::uint32> : Layout<uint32_t> {};
template <> struct Element<Type::int64> : Layout<int64_t> {};
template <> struct Element<Type::uint64> : Layout<uint64_t> {};
template <> struct Element<Type::boolean> : Layout<uint8_t> {};
// clang-format on

// Lanes::Of<T> is either T or a GCC vector of T. Every expression here means the same for both.
template <class Lanes>
class Arithmetic {
 public:
  template <class T>
  using Of = typename Lanes::template Of<T>;
  template <Type kType>
  using Wide = Of<typename Element<kType>::Wide>;
  using Floats = Of<float>;
  using Words = Of<uint32_t>;

  // One node of the tree. A NaN stays some NaN, and a true some non-zero byte, until finish().
  template <Type kType, Op kOp>
  static SUMBOX_PORTABLE Wide<kType> combine(Wide<kType> a, Wide<kType> b) {
    using T = typename Element<kType>::Wide;
    if constexpr (kType == Type::boolean) {
      return kOp == Op::min || kOp == Op::product ? minimum<T>(a, b) : maximum<T>(a, b);
    } else if constexpr (kOp == Op::min) {
      return minimum<T>(a, b);
    } else if constexpr (kOp == Op::max) {
      return maximum<T>(a, b);
    } else if constexpr (std::is_floating_point_v<T>) {
      return kOp == Op::product ? a * b : a + b;
    } else {
      const auto x = as<Bits<T>>(a);  // unsigned, so that it wraps
      const auto y = as<Bits<T>>(b);
      return as<Of<T>>(static_cast<Bits<T>>(kOp == Op::product ? x * y : x + y));
    }
  }

  // The result, from the root of the tree. A 16-bit float has yet to be rounded.
  template <Type kType, Op kOp>
  static SUMBOX_PORTABLE Wide<kType> finish(Wide<kType> root, uint16_t divisor) {
    using T = typename Element<kType>::Wide;
    if constexpr (kOp == Op::avg) root = divide<T>(root, divisor);
    if constexpr (kType == Type::boolean) {
      return minimum<T>(root, all<T>(1));
    } else if constexpr (std::is_floating_point_v<T>) {
      constexpr auto kQuietNan = sizeof(T) == 4 ? 0x7fc00000 : 0x7ff8000000000000;
      // NOLINTNEXTLINE(misc-redundant-expression): only a NaN differs from itself
      return as<Of<T>>(root != root ? all<Unsigned<T>>(kQuietNan) : as<Bits<T>>(root));
    } else {
      return root;
    }
  }

  // The 16-bit floats are in the low half of each word. Narrowing rounds to nearest even, and
  // expects no NaN but the one that finish() gives.
  static SUMBOX_PORTABLE Floats from_bfloat16(Words half) { return as<Floats>(half << 16); }

  static SUMBOX_PORTABLE Words to_bfloat16(Floats value) { return round_off<16>(as<Words>(value)); }

  static SUMBOX_PORTABLE Floats from_float16(Words half) {
    const Words magnitude = (half & 0x7fff) << 13;
    // Given the smallest normal's exponent, a subnormal is too large by exactly that normal.
    const Floats subnormal = as<Floats>(magnitude | kFloat16Smallest) - 0x1p-14F;
    const Words finite = magnitude < kExponentStep ? as<Words>(subnormal) : magnitude + kRebias;
    const Words result = magnitude < 31 * kExponentStep ? finite : magnitude | kInfinity;
    return as<Floats>(result | ((half & 0x8000) << 16));
  }

  static SUMBOX_PORTABLE Words to_float16(Floats value) {
    const Words magnitude = as<Words>(value) & 0x7fffffff;
    // The last bit of 0.5 weighs as much as a subnormal's, so the addition does the rounding.
    const Words subnormal = as<Words>(as<Floats>(magnitude) + 0.5F) - as<uint32_t>(0.5F);
    const Words normal = minimum<uint32_t>(round_off<13>(magnitude - kRebias), all(0x7c00U));
    const Words number = magnitude < kFloat16Smallest ? subnormal : normal;
    return (magnitude > kInfinity ? all(0x7e00U) : number) | ((as<Words>(value) >> 16) & 0x8000);
  }

 private:
  // Bit patterns of fp32.
  static constexpr uint32_t kExponentStep = 1 << 23;
  static constexpr uint32_t kInfinity = 255 * kExponentStep;
  static constexpr uint32_t kRebias = (127 - 15) * kExponentStep;
  static constexpr uint32_t kFloat16Smallest = kRebias + kExponentStep;  // of the normal ones

  template <class T>
  using Unsigned = std::conditional_t<sizeof(T) == 8, uint64_t,
                                      std::conditional_t<sizeof(T) == 4, uint32_t, uint8_t>>;
  template <class T>
  using Bits = Of<Unsigned<T>>;

  template <class To, class From>
  static SUMBOX_PORTABLE To as(From from) {
    return __builtin_bit_cast(To, from);
  }

  template <class T>
  static SUMBOX_PORTABLE Of<T> all(T value) {
    return static_cast<Of<T>>(Of<T>{} + value);
  }

  // Drops the low bits, to nearest even. A carry runs into the exponent, as it should.
  template <int kBits>
  static SUMBOX_PORTABLE Words round_off(Words bits) {
    return (bits + ((1U << (kBits - 1)) - 1) + ((bits >> kBits) & 1)) >> kBits;
  }

  template <class T>
  static SUMBOX_PORTABLE Of<T> minimum(Of<T> a, Of<T> b) {
    if constexpr (std::is_floating_point_v<T>) {
      // The two choices differ only for zeros and NaNs. Their union is then -0, or a NaN.
      return as<Of<T>>(as<Bits<T>>(a < b ? a : b) | as<Bits<T>>(b < a ? b : a));
    } else {
      return a < b ? a : b;
    }
  }

  template <class T>
  static SUMBOX_PORTABLE Of<T> maximum(Of<T> a, Of<T> b) {
    if constexpr (std::is_floating_point_v<T>) {
      return -minimum<T>(-a, -b);
    } else {
      return a > b ? a : b;
    }
  }

  template <class T>
  static SUMBOX_PORTABLE Of<T> divide(Of<T> sum, uint16_t divisor) {
    if constexpr (sizeof(T) > 1) {
      return sum / static_cast<T>(divisor);
    } else if constexpr (sizeof(sum) == 1) {
      return static_cast<T>(sum / divisor);  // in int, since the divisor may not fit a byte
    } else {
      for (unsigned lane = 0; lane < sizeof(sum); ++lane) sum[lane] = sum[lane] / divisor;
      return sum;
    }
  }
};

}  // namespace sumbox
