#include "net/dpdk/kernel_socket.hpp"

#include <fcntl.h>
#include <linux/if_packet.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <cerrno>
#include <sstream>

#include "base/setup_error.hpp"
#include "net/host/socket.hpp"
#include "net/host/sysfs.hpp"

namespace sumbox::dpdk {
namespace {

int family_of(int descriptor) { return get_option<int>(descriptor, SOL_SOCKET, SO_DOMAIN); }

}  // namespace

std::set<int> list_raw_sockets() {
  std::set<int> sockets;
  for (const std::string& name : sysfs::names_in("/proc/self/fd")) {
    const int descriptor = std::stoi(name);
    const int family = family_of(descriptor);
    if (family == AF_PACKET || family == AF_XDP) sockets.insert(descriptor);
  }
  return sockets;
}

Descriptor receive_all_multicast(const Interface& interface) {
  Descriptor holder(socket(AF_PACKET, SOCK_RAW | SOCK_CLOEXEC, 0));  // protocol 0 receives nothing
  set_option(holder.get(), SOL_PACKET, PACKET_ADD_MEMBERSHIP,
             packet_mreq{.mr_ifindex = interface.index, .mr_type = PACKET_MR_ALLMULTI});
  return holder;
}

KernelSocket::KernelSocket(int descriptor)
    : descriptor_(descriptor), is_packet_socket_(family_of(descriptor) == AF_PACKET) {
  fcntl(descriptor, F_SETFD, FD_CLOEXEC);
  // Frames count against the send buffer until the link has taken them, and both drivers wait
  // when it is full.
  enlarge_buffers(descriptor);
  // Without busy polling, af_xdp's driver sleeps for up to a second on an empty ring.
  if (!is_packet_socket_ && get_option<int>(descriptor, SOL_SOCKET, SO_PREFER_BUSY_POLL) == 0) {
    throw SetupError(
        "af_xdp cannot busy-poll: use Linux 5.11 or later with CAP_NET_ADMIN, or use `driver: "
        "af_packet`");
  }
}

void KernelSocket::service(Time now) {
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

void KernelSocket::unmap_rings_on_fork() const {
  struct stat socket {};
  fstat(descriptor_, &socket);
  const std::string name = "socket:[" + std::to_string(socket.st_ino) + "]";
  std::istringstream mappings(sysfs::text_of("/proc/self/maps"));
  for (std::string line; std::getline(mappings, line);) {
    void* start = nullptr;
    void* end = nullptr;
    if (line.ends_with(name) && std::sscanf(line.c_str(), "%p-%p", &start, &end) == 2) {
      madvise(start, static_cast<char*>(end) - static_cast<char*>(start), MADV_DONTFORK);
    }
  }
}

uint64_t KernelSocket::ring_drops() const {
  if (!is_packet_socket_) return 0;
  // Reading resets the kernel's count.
  return ring_drops_ +=
         get_option<tpacket_stats>(descriptor_, SOL_PACKET, PACKET_STATISTICS).tp_drops;
}

}  // namespace sumbox::dpdk
