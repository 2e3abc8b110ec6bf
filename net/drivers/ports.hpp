// Opens the box's ports, whatever their drivers, on one pool of buffers.
#pragma once

#include <memory>
#include <vector>

#include "net/port.hpp"
#include "net/settings/port_settings.hpp"

namespace sumbox {

// A thread that sleeps on its queues' descriptors must still call receive() this often, since a
// DPDK port's timers (ARP, IGMP) run in it.
inline constexpr Duration kLongestQueueSleep = 100ms;

// Every Buffer must be gone before this is. The ports close first, and then the pool.
struct Ports {
  std::unique_ptr<BufferPool> pool;
  std::vector<std::unique_ptr<Port>> ports;  // in the order of their settings
  // How many of the pool's buffers groups may reserve. Being const, it rules out assignment, which
  // would close the pool first.
  const size_t group_buffers;
};

// Each buffer holds a datagram of the largest MTU. The pool has `memory_bytes` of them for groups,
// `extra_buffers` more, and those that the ports themselves need. Throws SetupError.
Ports open_ports(const std::vector<PortSettings>& settings, size_t cores, uint64_t memory_bytes,
                 size_t extra_buffers);

// The bytes that open_ports() would take: of hugepages, with a `pci` port. It looks at no device.
uint64_t memory_for_ports(const std::vector<PortSettings>& settings, size_t cores,
                          uint64_t memory_bytes, size_t extra_buffers);

// Each of the `cores` threads that serve the queues calls this first, to get its own cache of
// buffers, and ends before the Ports do. Other threads may use the pool without it.
void attach_thread();
// A thread that hands a queue on calls this. An af_xdp queue has a small pool of its own, which
// would drain into the caches of all the threads that ever served it.
void empty_thread_caches();

}  // namespace sumbox
