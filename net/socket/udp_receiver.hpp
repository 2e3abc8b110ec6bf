#pragma once

#include <netinet/in.h>
#include <sys/socket.h>

#include <array>

#include "net/host/region.hpp"
#include "net/port_pool.hpp"
#include "net/queue_counters.hpp"

namespace sumbox {

// The receiving half of a UdpQueue.
//
// With GRO one message holds many datagrams of one size. Each message is posted as a row of pool
// buffers, cut to the size that came last, so the kernel's copy leaves every datagram in a buffer
// of its own. A spill area ends the row, and whatever does not fit the guess is copied once more.
class UdpReceiver {
 public:
  static constexpr size_t kSpareBuffers = 256;

  UdpReceiver(BufferPool& pool, size_t most_spares, QueueCounters& counters);
  ~UdpReceiver() { report_spares(0); }

  size_t receive(int socket, std::span<Incoming> burst);
  Time latest_arrival() const;
  // Frees its spare buffers and its spill area's memory, unless datagrams still wait in them.
  void release_memory();

 private:
  static constexpr size_t kMessages = 16;
  static constexpr size_t kMaxRow = 64;
  static constexpr size_t kMaxMessageBytes = 64 * kKiB;
  // More would leave the core's cache before the caller got to it.
  static constexpr size_t kReadBytes = 256 * kKiB;

  struct Layout {
    size_t datagram_bytes;
    size_t row;  // buffers for each message

    bool operator==(const Layout&) const = default;
  };
  struct Message {
    sockaddr_in from;
    alignas(
        cmsghdr) std::array<char, CMSG_SPACE(sizeof(int)) + CMSG_SPACE(sizeof(timespec))> control;
  };

  size_t messages_at_once() const { return std::min(kMessages, most_spares_ / layout_.row); }
  bool read(int socket);
  void post(size_t message);
  size_t unpack(std::span<Incoming> burst);
  void learn(size_t datagram_bytes, size_t datagrams);
  Buffer copy_out(const msghdr& message, size_t offset, size_t size);
  Buffer take_spare(size_t index);
  void report_spares(ptrdiff_t count);

  BufferPool& pool_;
  size_t most_spares_;
  PortPool* port_pool_;  // the same pool, if it is one that counts spares
  QueueCounters& counters_;
  Layout layout_;
  Layout next_layout_;
  std::array<Buffer, kSpareBuffers> spares_;
  ptrdiff_t spare_count_ = 0;
  ptrdiff_t reported_spares_ = 0;
  std::array<mmsghdr, kMessages> headers_{};
  std::array<Message, kMessages> messages_{};
  std::array<iovec, kSpareBuffers + kMessages> pieces_{};  // each message's row, and its spill
  Region spill_ = Region::lazy(kMessages * kMaxMessageBytes);

  size_t to_post_ = kMessages;  // this many messages, from the first, have been used
  size_t arrived_ = 0;
  size_t message_bytes_ = 1;  // of a recent one
  // Where unpacking goes on, when a burst was too short for all that arrived.
  size_t next_message_ = 0;
  size_t next_datagram_ = 0;
};

}  // namespace sumbox
