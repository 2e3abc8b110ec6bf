// DPDK's environment layer, which starts once in a process and stays.
#pragma once

#include <string>
#include <vector>

namespace sumbox::dpdk {

struct EalNeeds {
  std::vector<std::string> pci_devices;
  size_t pools = 0;
  size_t mbufs = 0;      // in all pools, whose bookkeeping lies in DPDK's heap
  size_t dma_bytes = 0;  // of that heap, for mbufs that a PCI device will use
};

// Does nothing the second time. The caller keeps its CPU affinity.
void start_eal(const EalNeeds& needs);

// Gives the calling thread mempool caches until it ends.
void register_thread();

// DPDK's log is kept off the terminal. This takes its first error since the last call, to quote.
std::string take_logged_error();

// A name for a pool or a device that this process has not used.
std::string unique_name(const char* prefix);

}  // namespace sumbox::dpdk
