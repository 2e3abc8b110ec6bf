#pragma once

#include "adapters/nccl/interface.hpp"

namespace sumbox::nccl {

// Collectives through the box. NCCL starts it after net(), whose devices it shares.
const CollNet& collnet();

// NCCL has asked for a net table above version 8, as it does from 2.24.
void note_recent_nccl();

}  // namespace sumbox::nccl
