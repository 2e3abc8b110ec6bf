// The interfaces that NCCL's own sockets would use, and how, by NCCL's documented variables.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "base/address.hpp"

namespace sumbox::nccl {

// Besides its main socket, a connection may have these, to spread long messages over.
struct Striping {
  uint8_t threads = 0;
  uint8_t sockets = 0;  // of all the threads together
};

struct Device {
  std::string name;
  std::string pci_path;  // empty if it is virtual
  Ipv4 address;
  int mbit_per_s = 0;
  Striping striping;
};

// Throws SetupError.
std::vector<Device> find_devices();

// One of NCCL's numeric variables, unless it is unset or negative.
std::optional<int> nccl_number(const char* name);

}  // namespace sumbox::nccl
