#include "net/dpdk/kernel_socket.hpp"

#include <linux/if_packet.h>

#include <cerrno>
#include <filesystem>

#include "base/setup_error.hpp"
#include "net/socket.hpp"

namespace sumbox::dpdk {
namespace {

int family_of(int descriptor) { return get_option<int>(descriptor, SOL_SOCKET, SO_DOMAIN); }

}  // namespace

std::set<int> list_raw_sockets() {
  std::set<int> sockets;
  std::error_code ignored;
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd", ignored)) {
    const int descriptor = std::stoi(entry.path().filename());
    const int family = family_of(descriptor);
    if (family == AF_PACKET || family == AF_XDP) sockets.insert(descriptor);
  }
  return sockets;
}

KernelSocket::KernelSocket(int descriptor)
    : descriptor_(descriptor), is_packet_socket_(family_of(descriptor) == AF_PACKET) {
  // Frames count against the send buffer until the link has taken them, and both drivers wait
  // when it is full.
  enlarge_buffers(descriptor);
  // Without busy polling, af_xdp's driver sleeps for up to a second on an empty ring.
  if (!is_packet_socket_ && get_option<int>(descriptor, SOL_SOCKET, SO_PREFER_BUSY_POLL) == 0) {
    throw SetupError(
        "af_xdp cannot busy-poll: use Linux 5.11 or later with CAP_NET_ADMIN, or `driver: "
        "af_packet`");
  }
}

void KernelSocket::tend(Time now) {
  // When the kernel stops part-way through af_packet's ring, the driver reports the rest as sent
  // and leaves it there until the next burst.
  if (may_hold_frames_) {
    const ssize_t sent = send(descriptor_, nullptr, 0, MSG_DONTWAIT);
    may_hold_frames_ = sent > 0 || (sent < 0 && (errno == EAGAIN || errno == ENOBUFS));
  }
  // An interface that goes down leaves an error, which wakes every poll() until it is read.
  if (now >= next_check_) {
    get_option<int>(descriptor_, SOL_SOCKET, SO_ERROR);
    next_check_ = now + 100ms;
  }
}

uint64_t KernelSocket::ring_drops() const {
  if (!is_packet_socket_) return 0;
  // Reading resets the kernel's count.
  return ring_drops_ +=
         get_option<tpacket_stats>(descriptor_, SOL_PACKET, PACKET_STATISTICS).tp_drops;
}

}  // namespace sumbox::dpdk
