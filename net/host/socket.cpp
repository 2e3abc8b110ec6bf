#include "net/host/socket.hpp"

#include <fmt/format.h>

#include <cerrno>
#include <system_error>

#include "net/host/shortage.hpp"

namespace sumbox {

Descriptor open_udp_socket() {
  Descriptor socket(::socket(AF_INET, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  if (!socket) {
    throw_if_shortage("open a UDP socket");
    throw SetupError(fmt::format("cannot open a UDP socket ({}): allow this process IPv4 sockets",
                                 errno_text()));
  }
  return socket;
}

// Only a privileged process can pass net.core.rmem_max and wmem_max; others are cut down to them.
void enlarge_buffers(int socket) {
  if (!set_option(socket, SOL_SOCKET, SO_RCVBUFFORCE, kSocketBufferBytes)) {
    set_option(socket, SOL_SOCKET, SO_RCVBUF, kSocketBufferBytes);
  }
  if (!set_option(socket, SOL_SOCKET, SO_SNDBUFFORCE, kSocketBufferBytes)) {
    set_option(socket, SOL_SOCKET, SO_SNDBUF, kSocketBufferBytes);
  }
}

bool try_bind(const Descriptor& socket, Endpoint local) {
  const sockaddr_in address = to_sockaddr(local);
  return bind(socket.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0;
}

Endpoint local_endpoint(const Descriptor& socket) {
  sockaddr_in address{};
  socklen_t size = sizeof address;
  getsockname(socket.get(), reinterpret_cast<sockaddr*>(&address), &size);
  return to_endpoint(address);
}

std::string errno_text() { return std::generic_category().message(errno); }

}  // namespace sumbox
