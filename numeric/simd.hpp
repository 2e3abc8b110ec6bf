// The instruction sets that fold() chooses from. They all give the same bits.
#pragma once

#include "numeric/fold.hpp"

namespace sumbox {

enum class Simd : uint8_t { sse2, avx2 };

// The best level that this CPU has. It has all lower levels too.
Simd best_simd();

const char* name_of(Simd level);

// fold() at a level no higher than best_simd(), for tests and benchmarks.
void fold(const FoldJob& job, Simd level);

}  // namespace sumbox
