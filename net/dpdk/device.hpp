#pragma once

#include <rte_ethdev.h>

#include <deque>

#include "net/dpdk/device_plan.hpp"
#include "net/dpdk/kernel_socket.hpp"
#include "net/dpdk/memif_relay.hpp"
#include "net/dpdk/mempool.hpp"
#include "net/dpdk/offloads.hpp"
#include "net/xdp/program.hpp"

namespace sumbox::dpdk {

// af_xdp gives the kernel its whole pool, in mbufs of one page whose payloads can never be aligned.
// So each of its queues has a pool to itself, for its fill, send and completion rings.
inline constexpr PoolShape kXdpPoolShape{.mbufs = 3 * kXdpRingFrames + 2 * Mempool::kMostCached,
                                         .frame_bytes = kPageBytes - PoolShape::kOverheadBytes};

// An ethdev, configured and running.
//
// If the constructor throws, the device is left unstarted and not closed: af_xdp's driver frees a
// queue's memory twice when it is closed half made.
class Device {
 public:
  Device(const PortSettings& settings, const DevicePlan& plan, rte_mempool* pool);
  Device(const Device&) = delete;
  Device& operator=(const Device&) = delete;
  ~Device();

  uint16_t id() const { return id_; }
  size_t queue_count() const { return queue_pools_.size(); }
  size_t ring_frames() const { return receive_frames_; }
  Mac mac() const;
  rte_eth_link link() const;  // zeros where the driver cannot tell
  bool has_link() const { return link().link_status == RTE_ETH_LINK_UP; }
  const Offloads& offloads() const { return offloads_; }

  // Each returns how many frames it moved.
  size_t receive(uint16_t queue, std::span<rte_mbuf*> frames) {
    return guarded([&] { return rte_eth_rx_burst(id_, queue, frames.data(), frames.size()); });
  }
  size_t send(uint16_t queue, std::span<rte_mbuf*> frames) {
    return guarded([&] { return rte_eth_tx_burst(id_, queue, frames.data(), frames.size()); });
  }

  // Where a queue's frames come from, in both directions.
  rte_mempool* pool(size_t queue) const { return queue_pools_[queue]; }
  // These three are null where the driver has none.
  KernelSocket* socket(size_t queue) {
    return queue < sockets_.size() ? &sockets_[queue] : nullptr;
  }
  xdp::Program* program() const { return program_.get(); }
  const MemifRelay* relay() const { return relay_.get(); }
  uint64_t kernel_ring_drops() const;

  // A memif client connects as it starts, and only then. No burst may be running.
  void restart();

 private:
  template <class Burst>
  size_t guarded(Burst burst) {
    return relay_ ? relay_->guard(burst) : burst();
  }
  void check(int result, const char* step) const;
  void find(const PortSettings& settings, const std::string& arguments);
  size_t configure(const PortSettings& settings, size_t wanted_queues);
  void make_queues(const PortSettings& settings, const DevicePlan& plan, rte_mempool* pool);

  std::string description_;
  std::string fix_;
  std::string virtual_name_;  // empty for a PCI device
  uint16_t id_ = 0;
  Offloads offloads_;
  uint16_t receive_frames_;
  std::deque<Mempool> own_pools_;
  std::vector<rte_mempool*> queue_pools_;
  std::deque<KernelSocket> sockets_;
  Descriptor all_multicast_;
  std::unique_ptr<xdp::Program> program_;
  std::unique_ptr<MemifRelay> relay_;
};

}  // namespace sumbox::dpdk
