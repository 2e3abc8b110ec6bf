#pragma once

#include "base/units.hpp"

namespace sumbox {

// A group gives its buffers' memory back after this long without a result. The pause between the
// steps of a training loop is shorter, or else so long that faulting the pages in again is nothing.
inline constexpr Duration kIdleTimeout = 2s;

}  // namespace sumbox
