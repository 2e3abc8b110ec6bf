#include "net/socket/udp_queue.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <linux/sock_diag.h>
#include <netinet/udp.h>

#include <algorithm>
#include <bit>
#include <cerrno>

#include "base/setup_error.hpp"
#include "net/host/interface.hpp"
#include "net/host/socket.hpp"

namespace sumbox {
namespace {

void bind_to(const Descriptor& socket, Endpoint local) {
  if (try_bind(socket, local)) return;
  const int error = errno;
  const std::string cause = errno_text();
  if (error == EADDRNOTAVAIL) require_interface_with(local.address);
  if (error == EADDRINUSE) {
    throw SetupError(fmt::format(
        "UDP port {} is taken: stop its owner (`ss -ulpn` shows it), or choose another port",
        to_string(local)));
  }
  throw SetupError(fmt::format("cannot bind to UDP port {} ({}): choose another, above 1023",
                               to_string(local), cause));
}

void set_up_multicast(const Descriptor& socket, const UdpOptions& options) {
  const in_addr interface_address = to_sockaddr({options.multicast_interface}).sin_addr;
  // By default a socket also hears the groups that other sockets have joined.
  set_option(socket.get(), IPPROTO_IP, IP_MULTICAST_ALL, 0);
  const bool done =
      options.local.address.is_multicast()
          ? set_option(socket.get(), IPPROTO_IP, IP_ADD_MEMBERSHIP,
                       ip_mreq{to_sockaddr(options.local).sin_addr, interface_address})
          : set_option(socket.get(), IPPROTO_IP, IP_MULTICAST_IF, interface_address);
  if (done) return;
  const std::string cause = errno_text();
  throw SetupError(fmt::format(
      "cannot use multicast on the interface of {} ({}): check the address, or turn multicast off",
      to_string(options.multicast_interface), cause));
}

}  // namespace

UdpQueue::UdpQueue(BufferPool& pool, Descriptor socket, size_t spare_buffers)
    : socket_(std::move(socket)), receiver_(pool, spare_buffers, counters_), sender_(counters_) {}

UdpQueue::UdpQueue(BufferPool& pool, const UdpOptions& options)
    : UdpQueue(pool, open_udp_socket(), options.spare_buffers) {
  enlarge_buffers(socket_.get());
  // Don't-fragment, whatever path MTU the kernel has cached: the protocol probes each path itself.
  set_option(socket_.get(), IPPROTO_IP, IP_MTU_DISCOVER, IP_PMTUDISC_PROBE);
  set_dscp(options.dscp);
  set_option(socket_.get(), SOL_UDP, UDP_GRO, 1);
  set_batching(true);
  if (options.local.address.is_multicast()) set_option(socket_.get(), SOL_SOCKET, SO_REUSEADDR, 1);
  bind_to(socket_, options.local);
  set_up_multicast(socket_, options);
}

// The kernel locks a socket only to take a message off its queue, and not to copy it.
std::unique_ptr<Channel> UdpQueue::another_reader(BufferPool& pool) const {
  Descriptor same(fcntl(socket_.get(), F_DUPFD_CLOEXEC, 0));
  return same ? std::make_unique<UdpQueue>(pool, std::move(same), Nic::kSpareBuffers) : nullptr;
}

void UdpQueue::set_dscp(uint8_t dscp) { set_option(socket_.get(), IPPROTO_IP, IP_TOS, dscp << 2); }

void UdpQueue::set_batching(bool on) {
  // A kernel without GSO would ignore the request in a message, and send a run as one datagram.
  sender_.set_batching(on && set_option(socket_.get(), SOL_UDP, UDP_SEGMENT, 0));
}

void UdpQueue::stamp_arrivals() { set_option(socket_.get(), SOL_SOCKET, SO_TIMESTAMPNS, 1); }

Endpoint UdpQueue::local() const { return local_endpoint(socket_); }

// The kernel charges a datagram for the memory that holds it: at worst a power of two that also
// fits its headers and bookkeeping, and on a NIC at least half a page. It returns the charge for
// datagrams already read in lumps of up to a quarter of the buffer.
size_t backlog_of(const Descriptor& socket, size_t datagram_bytes) {
  constexpr size_t kBytesBesideData = 448;
  constexpr size_t kSmallestAllocation = 2048;
  constexpr size_t kSkbBytes = 320;
  const size_t charge =
      std::max(std::bit_ceil(datagram_bytes + kBytesBesideData), kSmallestAllocation) + kSkbBytes;
  const size_t buffer_bytes = get_option<int>(socket.get(), SOL_SOCKET, SO_RCVBUF);
  return std::max<size_t>(buffer_bytes / 4 * 3 / charge, 1);
}

void UdpQueue::add_statistics(PortStatistics& total) const {
  counters_.add_to(total);
  const auto memory =
      get_option<std::array<uint32_t, SK_MEMINFO_VARS>>(socket_.get(), SOL_SOCKET, SO_MEMINFO);
  total.drops[name_of(Drop::receive_overflow)] += memory[SK_MEMINFO_DROPS];
}

}  // namespace sumbox
