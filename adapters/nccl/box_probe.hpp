#pragma once

#include "worker/runtime/settings.hpp"

namespace sumbox::nccl {

// Throws WorkerError within a few seconds unless a listed box greets this host. A join would wait
// much longer, for each communicator, and the other ranks would wait for this one.
void require_a_box(const Settings& settings);

}  // namespace sumbox::nccl
