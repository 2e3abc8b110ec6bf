#pragma once

#include "numeric/fold.hpp"

namespace sumbox {

inline constexpr uint32_t kMaxRanks = 1024;  // in a group
inline constexpr size_t kMaxPorts = 32;      // of a box
inline constexpr size_t kMaxLanes = 64;
static_assert(kMaxRanks <= kMaxFoldInputs);

}  // namespace sumbox
