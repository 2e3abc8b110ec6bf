#include "net/host/lazy_memory.hpp"

#include <fmt/core.h>
#include <sys/mman.h>

#include <cerrno>

#include "base/units.hpp"
#include "net/host/shortage.hpp"

namespace sumbox {

LazyMemory::LazyMemory(size_t bytes) : size_(bytes) {
  void* const mapped = mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
                            MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (mapped == MAP_FAILED) {
    const std::string cause = explain_errno(errno);
    throw Shortage(fmt::format("cannot map {} for packets: {}", size_to_string(bytes), cause));
  }
  data_ = static_cast<std::byte*>(mapped);
  madvise(data_, size_, MADV_NOHUGEPAGE);  // on many hosts, one written byte would take 2 MiB
}

LazyMemory::~LazyMemory() { munmap(data_, size_); }

void LazyMemory::prefer_hugepages() {
  constexpr size_t kTransparentHugepageBytes = 2 * kMiB;
  if (size_ > kTransparentHugepageBytes)
    madvise(data_ + kTransparentHugepageBytes, size_ - kTransparentHugepageBytes, MADV_HUGEPAGE);
}

void LazyMemory::discard() { madvise(data_, size_, MADV_DONTNEED); }

}  // namespace sumbox
