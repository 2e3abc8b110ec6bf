#include "worker/runtime/local/shared_ring.hpp"

#include <sys/eventfd.h>
#include <sys/mman.h>

#include "worker/runtime/error.hpp"
#include "worker/runtime/local/blocks.hpp"

namespace sumbox {
namespace {

constexpr size_t kCacheLineBytes = 64;
constexpr size_t kCounterBytes = Blocks::kMaxWidth * kCacheLineBytes;  // a line for each member
static_assert(kCounterBytes % (4 * kKiB) == 0, "buffers are released by the page");

size_t ring_bytes(uint32_t members) {
  return kCounterBytes + SharedRing::kDepth * (members + 1) * SharedRing::kPieceBytes;
}

}  // namespace

SharedRing::Files SharedRing::make_files(uint32_t members) {
  Files files{Descriptor(memfd_create("sumbox", MFD_CLOEXEC)),
              Descriptor(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK))};
  if (!files.memory || !files.doorbell || ftruncate(files.memory.get(), ring_bytes(members)) != 0) {
    throw_system_error("make shared memory");
  }
  return files;
}

SharedRing::SharedRing(Files files, uint32_t members, uint32_t member)
    : members_(members), member_(member), doorbell_(std::move(files.doorbell)) {
  void* const mapped =
      mmap(nullptr, ring_bytes(members), PROT_READ | PROT_WRITE, MAP_SHARED, files.memory.get(), 0);
  if (mapped == MAP_FAILED) throw_system_error("map shared memory");
  madvise(mapped, ring_bytes(members), MADV_DONTFORK);  // a child would keep it alive
  memory_ = static_cast<std::byte*>(mapped);
}

SharedRing::~SharedRing() { munmap(memory_, ring_bytes(members_)); }

std::byte* SharedRing::input(uint64_t piece, uint32_t member) const {
  return memory_ + kCounterBytes + (piece % kDepth * (members_ + 1) + member) * kPieceBytes;
}

// The counters are sequentially consistent, so of two members that publish at once, at least one
// sees that it is the last.
void SharedRing::publish(Step step, uint64_t pieces) {
  const uint64_t before = counter(step, member_).exchange(pieces);
  if (step != Step::drained && passed(step) > before) eventfd_write(doorbell_.get(), 1);
}

uint64_t SharedRing::passed(Step step) const {
  uint64_t least = UINT64_MAX;
  for (uint32_t member = 0; member < members_; ++member) {
    least = std::min(least, counter(step, member).load());
  }
  return least;
}

void SharedRing::release_buffers_of(uint32_t member) {
  for (size_t piece = 0; piece < kDepth; ++piece)
    madvise(input(piece, member), kPieceBytes, MADV_REMOVE);
}

std::atomic_ref<uint64_t> SharedRing::counter(Step step, uint32_t member) const {
  auto* const line = reinterpret_cast<uint64_t*>(memory_ + member * kCacheLineBytes);
  return std::atomic_ref(line[static_cast<size_t>(step)]);
}

}  // namespace sumbox
