// Whether the reserved hugepages suffice for `pci` ports.
#pragma once

#include "net/host/numa.hpp"
#include "net/host/region.hpp"

namespace sumbox {

struct HugepageShortage {
  std::optional<unsigned> node;  // none under a kernel without NUMA
  uint64_t wanted_bytes = 0;
  uint64_t free_bytes = 0;  // in pages of any size
  uint64_t reserved_bytes = 0;
  std::string count_file;  // below sysfs: how many pages of 2 MiB are reserved there
};

// DPDK takes `heap_bytes` on the node `home`, and each NIC's rings on that NIC's node. It aborts
// where it finds none, however many the other nodes have.
std::vector<HugepageShortage> find_hugepage_shortages(const Numa& numa,
                                                      std::optional<unsigned> home,
                                                      std::span<const PortSettings> ports,
                                                      uint64_t heap_bytes);

}  // namespace sumbox
