#pragma once

#include <rte_mbuf.h>

#include <memory>
#include <optional>
#include <vector>

#include "net/region.hpp"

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
  // Enough whatever the page size, though mbufs are kept from crossing pages.
  size_t dma_bytes() const { return for_dma ? mbufs * round_up(stride(), 4096) : 0; }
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
