#include "gpu_reduce/cuda/pinned_regions.hpp"

#include <unistd.h>

#include <algorithm>
#include <cstdint>

#include "base/units.hpp"

namespace sumbox::cuda {
namespace {

struct PageRange {
  std::byte* begin;
  std::byte* end;
};

// CUDA pins whole pages and refuses to pin one twice, so ranges that touch are joined.
std::vector<PageRange> pages_of(const Regions& regions) {
  const auto page = static_cast<uintptr_t>(sysconf(_SC_PAGESIZE));
  std::vector<PageRange> ranges;
  for (const std::span<std::byte> region : regions) {
    if (region.empty()) continue;
    std::byte* const end = region.data() + region.size();
    ranges.push_back({region.data() - reinterpret_cast<uintptr_t>(region.data()) % page,
                      end + -reinterpret_cast<uintptr_t>(end) % page});
  }
  std::sort(ranges.begin(), ranges.end(),
            [](PageRange a, PageRange b) { return a.begin < b.begin; });

  std::vector<PageRange> joined;
  for (const PageRange range : ranges) {
    if (joined.empty() || joined.back().end < range.begin) joined.push_back(range);
    joined.back().end = std::max(joined.back().end, range.end);
  }
  return joined;
}

}  // namespace

PinnedRegions::PinnedRegions(int gpu, const Regions& regions) : gpu_(use_gpu(gpu)) {
  for (const PageRange range : pages_of(regions)) {
    const auto bytes = static_cast<size_t>(range.end - range.begin);
    const cudaError_t status =
        cudaHostRegister(range.begin, bytes, cudaHostRegisterMapped | cudaHostRegisterPortable);
    if (status != cudaSuccess) {
      throw CannotPin("cannot pin " + size_to_string(bytes) + " of packet buffers for the GPU (" +
                          cudaGetErrorString(status) + ")",
                      "lower dataplane.memory, give the host more free memory");
    }
    pinned_.push_back({decltype(Pinned::host)(range.begin), bytes, nullptr});
    require(cudaHostGetDevicePointer(&pinned_.back().device, range.begin, 0),
            "the GPU cannot map the host's memory", "use a GPU that can");
  }
}

std::byte* PinnedRegions::on_device(const std::byte* host, size_t bytes) const {
  const auto above = std::partition_point(pinned_.begin(), pinned_.end(),
                                          [&](const Pinned& p) { return p.host.get() <= host; });
  if (above == pinned_.begin()) return nullptr;
  const Pinned& pinned = *std::prev(above);
  const auto offset = static_cast<size_t>(host - pinned.host.get());
  return offset + bytes <= pinned.bytes ? static_cast<std::byte*>(pinned.device) + offset : nullptr;
}

}  // namespace sumbox::cuda
