#pragma once

#include <rte_mbuf.h>

#include <memory>
#include <optional>
#include <vector>

#include "net/host/region.hpp"

namespace sumbox::dpdk {

struct PoolShape {
  size_t mbufs = 0;
  uint16_t private_bytes = 0;
  uint16_t frame_bytes = 0;
  // A PCI device needs memory that DPDK has mapped for it. Other pools get a Region, since DPDK's
  // heap cannot have transparent hugepages, nor grow without reserved ones.
  bool for_dma = false;

  static constexpr size_t kOverheadBytes =  // the mempool's header, the mbuf's, and the headroom
      RTE_CACHE_LINE_SIZE + sizeof(rte_mbuf) + RTE_PKTMBUF_HEADROOM;

  size_t stride() const {
    return round_up(kOverheadBytes + private_bytes + frame_bytes, RTE_CACHE_LINE_SIZE);
  }
  // Of DPDK's heap. An mbuf that fits a page is kept from crossing into the next.
  size_t dma_bytes(size_t page_bytes) const {
    const size_t unit = round_up(stride(), page_bytes);
    const size_t per_unit = unit / stride();
    return for_dma ? round_up(mbufs, per_unit) / per_unit * unit : 0;
  }
};

// A DPDK pool of mbufs, with its memory.
class Mempool {
 public:
  static constexpr size_t kCacheSize = 256;
  static constexpr size_t kMostCached = 2 * kCacheSize;  // by one thread

  explicit Mempool(const PoolShape& shape);

  rte_mempool* get() const { return pool_.get(); }
  std::vector<std::span<std::byte>> regions() const;

 private:
  std::optional<Region> memory_;
  std::unique_ptr<rte_mempool, decltype(&rte_mempool_free)> pool_{nullptr, rte_mempool_free};
};

}  // namespace sumbox::dpdk
