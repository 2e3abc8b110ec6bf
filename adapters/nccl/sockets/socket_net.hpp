#pragma once

#include <span>

#include "adapters/nccl/interface.hpp"
#include "adapters/nccl/sockets/devices.hpp"

namespace sumbox::nccl {

// TCP in the place of NCCL's own sockets, with no `name` or `init`. `devices` must stay for ever.
Net socket_net(std::span<const Device> devices);

}  // namespace sumbox::nccl
