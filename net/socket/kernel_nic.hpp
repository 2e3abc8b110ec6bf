#pragma once

#include <memory>
#include <string>
#include <vector>

#include "net/nic.hpp"

namespace sumbox {

// Every interface that is switched on, by each IPv4 address of it that this process can use.
std::vector<std::shared_ptr<Nic>> kernel_nics();

// No interface in particular: the kernel routes each packet. Null if there is no route there.
std::shared_ptr<Nic> routed_nic(Ipv4 towards);

}  // namespace sumbox
