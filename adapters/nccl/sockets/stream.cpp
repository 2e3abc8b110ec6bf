#include "adapters/nccl/sockets/stream.hpp"

#include <fmt/core.h>
#include <netinet/tcp.h>

#include <algorithm>
#include <cerrno>

#include "adapters/nccl/sockets/devices.hpp"
#include "net/host/socket.hpp"
#include "worker/runtime/error.hpp"
#include "worker/runtime/settings.hpp"

namespace sumbox::nccl {
namespace {

// A rank that waits for a host that has gone silent fails after about the rank timeout. The host's
// kernel answers the probes, so a rank that is only slow is waited for.
void keep_alive(int socket) {
  constexpr int kProbes = 3;
  static const int kInterval = [] {
    Duration timeout = Settings{}.rank_timeout;
    try {
      timeout = read_settings({.size = 1}).rank_timeout;
    } catch (const WorkerError&) {
      // A wrong setting is reported where it keeps NCCL from the box.
    }
    return std::max<int>(timeout / (kProbes + 1) / 1s, 2);
  }();
  set_option(socket, SOL_SOCKET, SO_KEEPALIVE, 1);
  set_option(socket, IPPROTO_TCP, TCP_KEEPIDLE, kInterval);
  set_option(socket, IPPROTO_TCP, TCP_KEEPINTVL, kInterval);
  set_option(socket, IPPROTO_TCP, TCP_KEEPCNT, kProbes);
}

}  // namespace

size_t Stream::transfer(std::span<iovec> parts) const {
  msghdr message{.msg_iov = parts.data(), .msg_iovlen = parts.size()};
  const ssize_t bytes = direction == Direction::send ? sendmsg(socket.get(), &message, MSG_NOSIGNAL)
                                                     : recvmsg(socket.get(), &message, 0);
  if (bytes > 0) return bytes;
  if (bytes < 0 && (errno == EAGAIN || errno == EINTR)) return 0;
  const std::string cause = bytes == 0 ? "it exited, or ended its communicator" : errno_text();
  throw WorkerError(Status::rank_lost,
                    fmt::format("lost the connection to a rank at {}: {}", to_string(peer), cause));
}

size_t Stream::transfer(void* data, size_t bytes) const {
  iovec part{data, bytes};
  return transfer({&part, 1});
}

Descriptor open_tcp_socket() {
  Descriptor tcp(socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  if (!tcp) throw_system_error("open a socket to another rank");
  set_option(tcp.get(), IPPROTO_TCP, TCP_NODELAY, 1);
  keep_alive(tcp.get());
  for (const auto& [name, option] :
       {std::pair("NCCL_SOCKET_SNDBUF", SO_SNDBUF), std::pair("NCCL_SOCKET_RCVBUF", SO_RCVBUF)}) {
    if (const int bytes = nccl_number(name).value_or(0))
      set_option(tcp.get(), SOL_SOCKET, option, bytes);
  }
  return tcp;
}

}  // namespace sumbox::nccl
