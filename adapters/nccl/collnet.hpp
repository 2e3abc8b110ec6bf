#pragma once

#include "adapters/nccl/interface.hpp"

namespace sumbox::nccl {

// Collectives through the box. NCCL starts it after net(), whose devices it shares.
const CollNet& collnet();

}  // namespace sumbox::nccl
