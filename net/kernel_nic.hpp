#pragma once

#include <memory>
#include <string>
#include <vector>

#include "net/nic.hpp"

namespace sumbox {

// Every interface that is switched on and has an IPv4 address, by each of its addresses.
std::vector<std::shared_ptr<Nic>> kernel_nics();

}  // namespace sumbox
