#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>

#include "base/units.hpp"
#include "net/host/descriptor.hpp"

namespace sumbox {

// The memory that a block's members share: a ring of pieces, and how far each member has come.
// It has no name in any file system, so it goes with the last process that maps it.
class SharedRing {
 public:
  static constexpr size_t kDepth = 8;
  static constexpr size_t kPieceBytes = 512 * kKiB;

  enum class Step : uint8_t { staged, reduced, drained };

  // One member makes these, and hands them to the others.
  struct Files {
    Descriptor memory;
    Descriptor doorbell;
  };
  static Files make_files(uint32_t members);

  SharedRing(Files files, uint32_t members, uint32_t member);
  ~SharedRing();
  SharedRing(const SharedRing&) = delete;
  SharedRing& operator=(const SharedRing&) = delete;

  // Each has kPieceBytes, and is used again kDepth pieces later.
  std::byte* input(uint64_t piece, uint32_t member) const;
  std::byte* result(uint64_t piece) const { return input(piece, members_); }

  // This member has taken that many pieces through the step.
  void publish(Step step, uint64_t pieces);
  // How many pieces every member has.
  uint64_t passed(Step step) const;

  // These give the buffers' memory back to the system, and leave zeros in them for every member.
  void release_own_inputs() { release_buffers_of(member_); }
  void release_results() { release_buffers_of(members_); }

  // An eventfd that is written when more pieces have been staged or reduced by all. All members
  // watch it, so none may read it: watch for its edges.
  int doorbell() const { return doorbell_.get(); }

 private:
  void release_buffers_of(uint32_t member);
  std::atomic_ref<uint64_t> counter(Step step, uint32_t member) const;

  uint32_t members_;
  uint32_t member_;
  Descriptor doorbell_;
  std::byte* memory_;
};

}  // namespace sumbox
