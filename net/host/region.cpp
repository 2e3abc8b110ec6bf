#include "net/host/region.hpp"

#include <fmt/format.h>
#include <linux/mman.h>
#include <sys/mman.h>
#include <sys/sysinfo.h>

#include <algorithm>
#include <cerrno>

#include "net/host/shortage.hpp"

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

Region Region::resident(size_t buffers, size_t buffer_bytes, Hugepages hugepages) {
  Region region;
  const size_t bytes = buffers * buffer_bytes;
  const auto map_reserved = [&] {
    return hugepages == Hugepages::reserved_if_free &&
           (region.map(bytes, kHugepageBytes, MAP_HUGETLB | MAP_HUGE_2MB) ||
            region.map(bytes, kGiB, MAP_HUGETLB | MAP_HUGE_1GB));
  };
  if (buffers > installed_memory_bytes() / buffer_bytes ||
      !(map_reserved() || region.map(bytes, kPageBytes, 0))) {
    throw SetupError(fmt::format(
        "no memory for {} packet buffers of {}: ask for less, or raise the memory limit", buffers,
        size_to_string(buffer_bytes)));
  }
  region.advise(MADV_HUGEPAGE);
  for (size_t i = 0; i < region.bytes().size(); i += kPageBytes) region.data()[i] = {};
  return region;
}

Region Region::lazy(size_t bytes) {
  Region region;
  if (!region.map(bytes, kPageBytes, MAP_NORESERVE)) {
    const std::string cause = explain_errno(errno);
    throw Shortage(fmt::format("cannot map {} for packets: {}", size_to_string(bytes), cause));
  }
  region.advise(MADV_NOHUGEPAGE);  // on many hosts, one written byte would take 2 MiB
  return region;
}

void Region::prefer_hugepages() { advise(MADV_HUGEPAGE, kHugepageBytes); }
void Region::discard() { advise(MADV_DONTNEED); }

bool Region::map(size_t bytes, size_t page_bytes, int flags) {
  bytes = round_up(std::max<size_t>(bytes, 1), page_bytes);
  void* memory =
      mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | flags, -1, 0);
  if (memory == MAP_FAILED) return false;
  memory_ = {static_cast<std::byte*>(memory), Unmap{bytes}};
  return true;
}

void Region::advise(int advice, size_t from) const {
  if (from < bytes().size()) madvise(data() + from, bytes().size() - from, advice);
}

void Region::Unmap::operator()(std::byte* memory) const { munmap(memory, bytes); }

}  // namespace sumbox
