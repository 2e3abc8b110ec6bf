#pragma once

#include "worker/core/stream/cutter.hpp"

namespace sumbox {

// Does the collective of a group of one rank, with the bits that a box would give.
void run_alone(const Collective& whole);

}  // namespace sumbox
