// The passes of pass.hpp, for any vector width. `Isa` gives the vector types, and loads and stores
// 16-bit floats. It must be local to its file, which keeps all that is compiled for it local too.
#pragma once

#include <cstring>

#include "numeric/arithmetic.hpp"
#include "numeric/dispatch.hpp"
#include "numeric/pass.hpp"

namespace sumbox {

template <class Isa, Type kInput, Type kOutput, Op kOp>
class VectorPass {
 public:
  static void run(const FoldJob& job) {
    // Copies, because a store of bytes could change the job for all that the compiler knows.
    const uint32_t count = job.input_count;
    const std::byte* inputs[kPassInputs];
    for (uint32_t rank = 0; rank < kPassInputs; ++rank) {
      inputs[rank] = job.inputs[rank < count ? rank : 0];
    }
    std::byte* const output = job.output;
    const size_t elements = job.elements;
    const uint16_t divisor = job.reduction.divisor;

    for (size_t element = 0; element < elements; element += 2 * kLanes) {
      const Pair root = subtree<0, kPassInputs>(inputs, count, element * kInputBytes);
      std::byte* const to = output + element * kOutputBytes;
      store(Math::template finish<kInput, kOp>(root.low, divisor), to);
      store(Math::template finish<kInput, kOp>(root.high, divisor), to + kLanes * kOutputBytes);
    }
  }

 private:
  using Math = Arithmetic<Isa>;
  using Vector = typename Math::template Wide<kInput>;

  // Two vectors at a time halve the cost of the branches on the input count.
  struct Pair {
    Vector low, high;
  };

  static constexpr size_t kInputBytes = size_of(kInput);
  static constexpr size_t kOutputBytes = size_of(kOutput);
  static constexpr size_t kLanes = sizeof(Vector) / sizeof(typename Element<kInput>::Wide);
  static_assert(kPassStepBytes % (2 * kLanes * kInputBytes) == 0);

  // The fold of those of the ranks kFirst to kFirst + kWidth - 1 that there are.
  template <uint32_t kFirst, uint32_t kWidth>
  static SUMBOX_PORTABLE Pair subtree(const std::byte* const* inputs, uint32_t count,
                                      size_t offset) {
    if constexpr (kWidth == 1) {
      const std::byte* const from = inputs[kFirst] + offset;
      return {load(from), load(from + kLanes * kInputBytes)};
    } else {
      const Pair left = subtree<kFirst, kWidth / 2>(inputs, count, offset);
      if (__builtin_expect(count <= kFirst + kWidth / 2, false)) return left;
      const Pair right = subtree<kFirst + kWidth / 2, kWidth / 2>(inputs, count, offset);
      return {Math::template combine<kInput, kOp>(left.low, right.low),
              Math::template combine<kInput, kOp>(left.high, right.high)};
    }
  }

  static SUMBOX_PORTABLE Vector load(const std::byte* from) {
    if constexpr (kInput == Type::float16) {
      return Isa::load_float16(from);
    } else if constexpr (kInput == Type::bfloat16) {
      return Math::from_bfloat16(Isa::load_halves(from));
    } else {
      Vector value;
      std::memcpy(&value, from, sizeof(value));
      return value;
    }
  }

  static SUMBOX_PORTABLE void store(Vector value, std::byte* to) {
    if constexpr (kOutput == Type::float16) {
      Isa::store_float16(value, to);
    } else if constexpr (kOutput == Type::bfloat16) {
      Isa::store_halves(Math::to_bfloat16(value), to);
    } else {
      std::memcpy(to, &value, sizeof(value));
    }
  }
};

template <class Isa>
struct PassFinder {
  static Pass find(Reduction reduction) {
    PassFinder finder{nullptr};
    dispatch(reduction, finder);
    return finder.found;
  }

  template <Type kInput, Type kOutput, Op kOp>
  void run() {
    found = &VectorPass<Isa, kInput, kOutput, kOp>::run;
  }

  Pass found;
};

}  // namespace sumbox
