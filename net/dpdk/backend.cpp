#include "net/dpdk/backend.hpp"

#include "net/dpdk/eal.hpp"
#include "net/dpdk/ethdev_port.hpp"

namespace sumbox::dpdk {

size_t check_port(const PortSettings& settings, size_t cores) {
  const DevicePlan plan = plan_device(settings, cores);
  return plan.queues * (plan.ring_buffers + EthdevQueue::kBuffersInHand);
}

std::unique_ptr<PortPool> open_pool(std::span<const PortSettings> ports, size_t cores,
                                    size_t buffers, size_t buffer_bytes) {
  EalNeeds needs;
  for (const PortSettings& port : ports) {
    if (port.driver == Driver::pci) needs.pci_devices.push_back(pci_address(port.device));
    if (port.driver == Driver::af_xdp) needs.mbufs += cores * kXdpPoolShape.mbufs;
  }
  // The thread that starts DPDK gets a cache too.
  PoolShape shape = MbufPool::shape_for(buffers + (cores + 1) * Mempool::kMostCached, buffer_bytes);
  shape.for_dma = !needs.pci_devices.empty();
  needs.mbufs += shape.mbufs;
  needs.dma_bytes = shape.dma_bytes();
  start_eal(needs);
  return std::make_unique<MbufPool>(shape, buffer_bytes);
}

std::unique_ptr<Port> open_port(const PortSettings& settings, size_t cores, PortPool& pool) {
  return std::make_unique<EthdevPort>(settings, plan_device(settings, cores),
                                      dynamic_cast<MbufPool&>(pool));
}

void attach_thread() { register_thread(); }

void empty_thread_caches() {
  if (rte_lcore_id() == LCORE_ID_ANY) return;
  rte_mempool_walk([](rte_mempool* pool, void*) { rte_mempool_cache_flush(nullptr, pool); },
                   nullptr);
}

}  // namespace sumbox::dpdk
