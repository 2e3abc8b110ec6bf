// All that the rest of the box sees of DPDK. Failures are thrown as SetupError.
#pragma once

#include <memory>
#include <span>

#include "net/port.hpp"
#include "net/port_pool.hpp"
#include "net/settings/port_settings.hpp"

namespace sumbox::dpdk {

// Finds what can be found wrong with a port before DPDK starts.
void check_port(const PortSettings& settings, size_t cores);

// These two look at no device. The first counts the pool's buffers that a port keeps to itself, and
// the second the bytes that open_pool() would take.
size_t most_buffers_held(const PortSettings& settings, size_t cores);
uint64_t memory_for_pool(std::span<const PortSettings> ports, size_t cores, size_t buffers,
                         size_t buffer_bytes);

// Starts DPDK, if this process has not, for a box with these ports. The pool has `buffers`, and
// more for the cores' caches.
std::unique_ptr<PortPool> open_pool(std::span<const PortSettings> ports, size_t cores,
                                    size_t buffers, size_t buffer_bytes);
// The same for a worker that has `all` these NICs, each with a pool of its own. The pool has
// `buffers`, and more for the NIC's rings.
std::unique_ptr<PortPool> open_worker_pool(const PortSettings& nic,
                                           std::span<const PortSettings> all, size_t buffers);

// `pool` is one from open_pool().
std::unique_ptr<Port> open_port(PortSettings settings, size_t cores, PortPool& pool);

// These do nothing unless DPDK has started.
void attach_thread();
void empty_thread_caches();

}  // namespace sumbox::dpdk
