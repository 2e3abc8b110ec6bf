#pragma once

#include "adapters/nccl/interface.hpp"

namespace sumbox::nccl {

// Carries all that does not go through the box. Its `init` fills in the rest: with the site's
// plugin if that starts, and otherwise with sockets.
const Net& net();

}  // namespace sumbox::nccl
