#pragma once

#include "tests/sim/checked_pool.hpp"
#include "worker/core/io/io.hpp"

namespace sumbox {

// Two NICs with a route to every port.
inline io::Paths paths_to(size_t ports, BufferPool& pool) {
  RankNic nic;
  for (size_t port = 0; port < ports; ++port)
    nic.routes.push_back({static_cast<uint8_t>(port), 9000});
  return {{nic, nic}, &pool};
}

}  // namespace sumbox
