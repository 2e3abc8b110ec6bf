#pragma once

#include <rte_ethdev.h>

#include <deque>

#include "net/dpdk/device_plan.hpp"
#include "net/dpdk/kernel_socket.hpp"
#include "net/dpdk/mempool.hpp"

namespace sumbox::dpdk {

// af_xdp gives the kernel its whole pool, in mbufs of one page whose payloads can never be aligned.
// So each of its queues has a pool to itself, for its fill, send and completion rings.
inline constexpr PoolShape kXdpPoolShape{.mbufs = 3 * kXdpRingFrames + 2 * Mempool::kMostCached,
                                         .frame_bytes = 4096 - PoolShape::kOverheadBytes};

// An ethdev, configured and running.
//
// If the constructor throws, the device is left unstarted and not closed: closing an af_xdp device
// detaches the interface's XDP program, even when that is another process's.
class Device {
 public:
  Device(const PortSettings& settings, const DevicePlan& plan, size_t lanes, rte_mempool* pool);
  Device(const Device&) = delete;
  Device& operator=(const Device&) = delete;
  ~Device();

  uint16_t id() const { return id_; }
  size_t queue_count() const { return queue_pools_.size(); }
  size_t ring_frames() const { return receive_frames_; }
  Mac mac() const;
  bool sends_chains() const { return offloads(RTE_ETH_TX_OFFLOAD_MULTI_SEGS); }
  bool fills_udp_checksums() const { return offloads(RTE_ETH_TX_OFFLOAD_UDP_CKSUM); }

  // Where a queue's frames come from, in both directions.
  rte_mempool* pool(size_t queue) const { return queue_pools_[queue]; }
  // Null where the driver has none.
  KernelSocket* socket(size_t queue) {
    return queue < sockets_.size() ? &sockets_[queue] : nullptr;
  }
  uint64_t kernel_ring_drops() const;

 private:
  bool offloads(uint64_t flag) const { return (config_.txmode.offloads & flag) != 0; }
  void check(int result, const char* step) const;
  void find(const PortSettings& settings, const DevicePlan& plan);
  size_t configure(const PortSettings& settings, size_t wanted_queues);
  void steer_lanes(uint16_t udp_port, size_t lanes);

  std::string refusal_;
  std::string fix_;
  std::string virtual_name_;  // empty for a PCI device
  uint16_t id_ = 0;
  rte_eth_conf config_{};
  uint16_t receive_frames_;
  std::deque<Mempool> own_pools_;
  std::vector<rte_mempool*> queue_pools_;
  std::deque<KernelSocket> sockets_;
};

}  // namespace sumbox::dpdk
