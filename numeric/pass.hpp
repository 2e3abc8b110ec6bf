// The inner loop of fold(), which is compiled once for each instruction set.
#pragma once

#include <cstddef>
#include <cstdint>

#include "numeric/fold.hpp"

namespace sumbox {

// A pass reads each of its inputs once and keeps the whole tree in registers.
inline constexpr uint32_t kPassInputs = 8;
inline constexpr size_t kPassStepBytes = 64;

// Folds a job of at most kPassInputs inputs, none null, each a whole number of steps long.
using Pass = void (*)(const FoldJob&);

Pass sse2_pass(Reduction reduction);
Pass avx2_pass(Reduction reduction);

}  // namespace sumbox
