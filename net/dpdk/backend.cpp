#include "net/dpdk/backend.hpp"

#include "net/dpdk/eal.hpp"
#include "net/dpdk/ethdev_port.hpp"
#include "net/host/hugepages.hpp"

namespace sumbox::dpdk {
namespace {

EalNeeds needs_of_devices(std::span<const PortSettings> ports, size_t most_queues) {
  EalNeeds needs;
  for (const PortSettings& port : ports) {
    if (port.driver == Driver::pci) {
      needs.pci_ports.emplace_back(port).device = pci_address(port.device);
    }
    if (port.driver == Driver::af_xdp) {
      needs.pools.insert(needs.pools.end(), most_queues, kXdpPoolShape);
    }
  }
  return needs;
}

// The thread that starts DPDK gets a cache too.
constexpr size_t cached_by(size_t cores) { return (cores + 1) * Mempool::kMostCached; }

// The box's own pool is the last.
EalNeeds needs_of_box(std::span<const PortSettings> ports, size_t cores, size_t buffers,
                      size_t buffer_bytes) {
  EalNeeds needs = needs_of_devices(ports, cores);
  needs.pools.push_back(
      MbufPool::shape_for(buffers + cached_by(cores), buffer_bytes, !needs.pci_ports.empty()));
  return needs;
}

}  // namespace

void check_port(const PortSettings& settings, size_t cores) { plan_device(settings, cores); }

size_t most_buffers_held(const PortSettings& settings, size_t cores) {
  const size_t in_rings = settings.driver == Driver::pci ? kPciRingBuffers : 0;
  return cores * (in_rings + EthdevQueue::kBuffersInHand);
}

uint64_t memory_for_pool(std::span<const PortSettings> ports, size_t cores, size_t buffers,
                         size_t buffer_bytes) {
  const EalNeeds needs = needs_of_box(ports, cores, buffers, buffer_bytes);
  const PoolShape& pool = needs.pools.back();
  return needs.heap_bytes(kHugepageBytes) + (pool.for_dma ? 0 : pool.mbufs * pool.stride());
}

std::unique_ptr<PortPool> open_pool(std::span<const PortSettings> ports, size_t cores,
                                    size_t buffers, size_t buffer_bytes) {
  const EalNeeds needs = needs_of_box(ports, cores, buffers, buffer_bytes);
  start_eal(needs);
  return std::make_unique<MbufPool>(needs.pools.back(), buffer_bytes);
}

std::unique_ptr<PortPool> open_worker_pool(const PortSettings& nic,
                                           std::span<const PortSettings> all, size_t buffers) {
  const auto shape_of = [buffers](const PortSettings& each) {
    const bool is_pci = each.driver == Driver::pci;
    return MbufPool::shape_for(buffers + cached_by(1) + (is_pci ? kPciRingBuffers : 0),
                               each.mtu - kIpAndUdpBytes, is_pci);
  };
  // DPDK's heap may not be able to grow, so it starts with room for the other NICs' pools too.
  EalNeeds needs = needs_of_devices(all, XDP_MAX_QUEUES);
  for (const PortSettings& each : all) needs.pools.push_back(shape_of(each));
  start_eal(needs);
  return std::make_unique<MbufPool>(shape_of(nic), nic.mtu - kIpAndUdpBytes);
}

std::unique_ptr<Port> open_port(PortSettings settings, size_t cores, PortPool& pool) {
  // Here multicast means being the querier, which would bring the port the results of its siblings,
  // and of other boxes. So that is left to a switch that can do it.
  settings.multicast &= !settings.switch_queries;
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
