#pragma once

#include "tests/sim/network.hpp"

namespace sumbox::sim {

// What an outsider can make of a packet that it has seen, and of an earlier one, without the key.
Packet forge(Packet seen, const Packet& earlier, Random& random);

}  // namespace sumbox::sim
