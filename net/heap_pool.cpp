#include "net/heap_pool.hpp"

#include <fmt/format.h>
#include <sys/mman.h>
#include <sys/sysinfo.h>
#include <unistd.h>

#include <algorithm>

#include "base/setup_error.hpp"
#include "base/units.hpp"

namespace sumbox {
namespace {

size_t round_up(size_t size, size_t unit) { return (size + unit - 1) / unit * unit; }

// With overcommit, the kernel would grant more than this and kill the process that touches it.
size_t installed_memory_bytes() {
  struct sysinfo machine {};
  return sysinfo(&machine) == 0 ? machine.totalram * machine.mem_unit : SIZE_MAX;
}

}  // namespace

HeapPool::HeapPool(size_t capacity, size_t buffer_bytes)
    : capacity_(capacity),
      buffer_bytes_(buffer_bytes),
      stride_(round_up(std::max<size_t>(buffer_bytes, 1), kBufferAlignment)),
      region_(map_region(capacity, stride_)),
      blocks_(capacity + 1) {
  for (size_t i = 0; i < capacity; ++i) {
    blocks_[i].below.store(i + 1, std::memory_order_relaxed);
    blocks_[i].height.store(capacity - i, std::memory_order_relaxed);
  }
}

HeapPool::Region HeapPool::map_region(size_t capacity, size_t stride) {
  const auto refused = [&] {
    return SetupError(fmt::format(
        "no memory for {} packet buffers of {}: ask for less, or raise the memory limit", capacity,
        size_to_string(stride)));
  };
  if (capacity > std::min(kMaxCapacity, installed_memory_bytes() / stride)) throw refused();

  const size_t page = sysconf(_SC_PAGESIZE);
  const size_t bytes = round_up(std::max<size_t>(capacity * stride, 1), page);
  void* memory = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) throw refused();
  Region region(static_cast<std::byte*>(memory), Unmap{bytes});
  madvise(memory, bytes, MADV_HUGEPAGE);  // only a hint
  for (size_t offset = 0; offset < bytes; offset += page) region.get()[offset] = std::byte{0};
  return region;
}

void HeapPool::Unmap::operator()(std::byte* memory) const { munmap(memory, bytes); }

Buffer HeapPool::allocate() {
  Top top = top_.load(std::memory_order_acquire);
  Top next{};
  do {
    if (top.index == capacity_) return {};
    next = {blocks_[top.index].below.load(std::memory_order_relaxed), top.version + 1};
  } while (!top_.compare_exchange_weak(top, next, std::memory_order_acquire));

  Block& block = blocks_[top.index];
  block.references.store(1, std::memory_order_relaxed);
  return {*this, &block, {region_.get() + top.index * stride_, buffer_bytes_}};
}

void HeapPool::retain(void* block) {
  static_cast<Block*>(block)->references.fetch_add(1, std::memory_order_relaxed);
}

void HeapPool::release(void* block) {
  Block& freed = *static_cast<Block*>(block);
  // A sole owner, the usual case, races with nobody and can skip the locked instruction.
  if (freed.references.load(std::memory_order_acquire) != 1 &&
      freed.references.fetch_sub(1, std::memory_order_acq_rel) != 1) {
    return;
  }
  const auto index = static_cast<uint32_t>(&freed - blocks_.data());
  Top top = top_.load(std::memory_order_acquire);
  do {
    freed.below.store(top.index, std::memory_order_relaxed);
    freed.height.store(blocks_[top.index].height.load(std::memory_order_relaxed) + 1,
                       std::memory_order_relaxed);
  } while (!top_.compare_exchange_weak(top, {index, top.version + 1}, std::memory_order_acq_rel));
}

size_t HeapPool::in_use() const {
  const Top top = top_.load(std::memory_order_acquire);
  const size_t free = blocks_[top.index].height.load(std::memory_order_relaxed);
  return capacity_ - std::min(free, capacity_);
}

std::vector<std::span<std::byte>> HeapPool::regions() const {
  return {{region_.get(), region_.get_deleter().bytes}};
}

}  // namespace sumbox
