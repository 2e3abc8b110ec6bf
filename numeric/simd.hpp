// The instruction sets that fold() chooses from. They all give the same bits.
#pragma once

#include "numeric/fold.hpp"

namespace sumbox {

// The vectors are GCC's extensions, compiled once for each level. Highway would do the dispatch,
// but Debian 12 has it only as a shared library, which libsumbox should not need, and that version
// rounds 16-bit floats differently. AVX-512 is left out: from memory, AVX2 is already close to a
// plain read.
enum class Simd : uint8_t { sse2, avx2 };

// The best level that this CPU has. It has all lower levels too.
Simd best_simd();

const char* name_of(Simd level);

// fold() at a level no higher than best_simd(), for tests and benchmarks.
void fold(const FoldJob& job, Simd level);

}  // namespace sumbox
