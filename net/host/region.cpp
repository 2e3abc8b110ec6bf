#include "net/host/region.hpp"

#include <fmt/format.h>
#include <linux/mman.h>
#include <sys/mman.h>
#include <sys/sysinfo.h>
#include <unistd.h>

#include <algorithm>

#include "base/setup_error.hpp"
#include "base/units.hpp"

namespace sumbox {
namespace {

// With overcommit, the kernel would grant more than this and kill the process that touches it.
size_t installed_memory_bytes() {
  struct sysinfo machine {};
  return sysinfo(&machine) == 0 ? machine.totalram * machine.mem_unit : SIZE_MAX;
}

}  // namespace

// Root in a user namespace is still held to the limit, so only trying tells.
bool may_lock(size_t bytes) {
  void* memory = mmap(nullptr, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_LOCKED, -1, 0);
  return memory != MAP_FAILED && munmap(memory, bytes) == 0;
}

Region::Region(size_t buffers, size_t buffer_bytes, Hugepages hugepages) {
  const size_t page_bytes = sysconf(_SC_PAGESIZE);
  if (buffers <= installed_memory_bytes() / buffer_bytes) {
    if (hugepages == Hugepages::reserved_if_free) memory_ = map_reserved(buffers * buffer_bytes);
    if (!memory_) memory_ = map(buffers * buffer_bytes, page_bytes, 0);
  }
  if (!memory_) {
    throw SetupError(fmt::format(
        "no memory for {} packet buffers of {}: ask for less, or raise the memory limit", buffers,
        size_to_string(buffer_bytes)));
  }
  madvise(bytes().data(), bytes().size(), MADV_HUGEPAGE);
  for (size_t offset = 0; offset < bytes().size(); offset += page_bytes) bytes()[offset] = {};
}

Region::Mapping Region::map(size_t bytes, size_t page_bytes, int flags) {
  bytes = round_up(std::max<size_t>(bytes, 1), page_bytes);
  void* memory =
      mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | flags, -1, 0);
  return {memory == MAP_FAILED ? nullptr : static_cast<std::byte*>(memory), Unmap{bytes}};
}

Region::Mapping Region::map_reserved(size_t bytes) {
  Mapping memory = map(bytes, 2 * kMiB, MAP_HUGETLB | MAP_HUGE_2MB);
  if (!memory) memory = map(bytes, kGiB, MAP_HUGETLB | MAP_HUGE_1GB);
  return memory;
}

void Region::Unmap::operator()(std::byte* memory) const { munmap(memory, bytes); }

}  // namespace sumbox
