#include "net/dpdk/mempool.hpp"

#include <fmt/format.h>
#include <sys/mman.h>

#include <algorithm>

#include "base/setup_error.hpp"
#include "net/dpdk/eal.hpp"

namespace sumbox::dpdk {

Mempool::Mempool(const PoolShape& shape) {
  const auto refused = [&] {
    return SetupError(fmt::format("DPDK has no memory for {} packet buffers: ask for less{}",
                                  shape.mbufs, shape.for_dma ? ", or reserve more hugepages" : ""));
  };
  if (shape.mbufs > UINT32_MAX) throw refused();
  if (!shape.for_dma) {
    memory_ = Region::resident(shape.mbufs, shape.stride(), Region::Hugepages::reserved_if_free);
    // Or every fork would copy the pages that af_xdp has pinned, and fail if they are reserved
    // hugepages of which no more are free. A child cannot use DPDK.
    madvise(memory_->data(), memory_->bytes().size(), MADV_DONTFORK);
  }

  rte_pktmbuf_pool_private layout{
      .mbuf_data_room_size = static_cast<uint16_t>(RTE_PKTMBUF_HEADROOM + shape.frame_bytes),
      .mbuf_priv_size = shape.private_bytes};
  // af_xdp takes a pool for one array of mbufs, so there may be no gaps at page ends.
  const unsigned flags =
      RTE_MEMPOOL_F_NO_SPREAD | (shape.for_dma ? 0 : RTE_MEMPOOL_F_NO_IOVA_CONTIG);
  pool_.reset(rte_mempool_create_empty(
      unique_name("sumbox").c_str(), shape.mbufs,
      sizeof(rte_mbuf) + layout.mbuf_priv_size + layout.mbuf_data_room_size, kCacheSize,
      sizeof layout, SOCKET_ID_ANY, flags));
  if (!pool_) throw refused();
  // A stack hands out warm mbufs, and unlike the default ring it never waits for a preempted
  // thread. Where its plugin is not installed, the ring stays.
  rte_mempool_set_ops_byname(get(), "lf_stack", nullptr);
  rte_pktmbuf_pool_init(get(), &layout);

  if (memory_) {
    rte_mempool_populate_iova(get(), reinterpret_cast<char*>(memory_->data()), RTE_BAD_IOVA,
                              memory_->bytes().size(), nullptr, nullptr);
  } else {
    rte_mempool_populate_default(get());
  }
  if (pool_->populated_size != shape.mbufs) throw refused();
  rte_mempool_obj_iter(get(), rte_pktmbuf_init, nullptr);
}

// Whole pages, with neighbours joined: a GPU cannot register a page twice.
std::vector<std::span<std::byte>> Mempool::regions() const {
  if (memory_) return {memory_->bytes()};
  std::vector<std::span<std::byte>> chunks;
  const rte_mempool_memhdr* chunk = nullptr;
  STAILQ_FOREACH(chunk, &pool_->mem_list, next) {
    const size_t lead = reinterpret_cast<uintptr_t>(chunk->addr) % kPageBytes;
    chunks.emplace_back(static_cast<std::byte*>(chunk->addr) - lead,
                        round_up(lead + chunk->len, kPageBytes));
  }
  std::sort(chunks.begin(), chunks.end(), [](auto a, auto b) { return a.data() < b.data(); });
  std::vector<std::span<std::byte>> joined;
  for (const auto pages : chunks) {
    if (!joined.empty() && pages.data() <= joined.back().data() + joined.back().size()) {
      joined.back() = {joined.back().data(), pages.data() + pages.size()};
    } else {
      joined.push_back(pages);
    }
  }
  return joined;
}

}  // namespace sumbox::dpdk
