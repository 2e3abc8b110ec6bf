#pragma once

#include <optional>

#include "worker/runtime/mailbox.hpp"

namespace sumbox {

// The memory that the ranks of a server share, and its doorbell. It has no name in any file system,
// so it goes with the last process that maps it. Its calls throw WorkerError.
class SharedMemory {
 public:
  SharedMemory() = default;
  SharedMemory(const SharedMemory&) = delete;
  SharedMemory& operator=(const SharedMemory&) = delete;
  ~SharedMemory();

  // Opens the mailbox that it names, unless there is no host whose memory it may share.
  Introduction introduce(const std::optional<std::string>& host);
  void share(const io::ShareMemory& request) const;
  std::byte* map(size_t bytes);
  void close_mailbox() { mailbox_.reset(); }

  static void release(std::span<std::byte> pages);
  // An eventfd that every rank watches.
  int doorbell() const { return doorbell_.get(); }
  void ring() const;

 private:
  std::optional<Mailbox> mailbox_;
  std::span<std::byte> memory_;
  Descriptor doorbell_;
};

}  // namespace sumbox
