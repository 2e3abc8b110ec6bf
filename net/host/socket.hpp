// The plumbing of kernel UDP sockets. Failures are thrown as SetupError.
#pragma once

#include <netinet/in.h>
#include <sys/socket.h>

#include <string>

#include "base/address.hpp"
#include "net/host/descriptor.hpp"

namespace sumbox {

inline sockaddr_in to_sockaddr(Endpoint endpoint) {
  return {.sin_family = AF_INET,
          .sin_port = htons(endpoint.port),
          .sin_addr = {htonl(endpoint.address.value)}};
}

inline Endpoint to_endpoint(const sockaddr_in& address) {
  return {{ntohl(address.sin_addr.s_addr)}, ntohs(address.sin_port)};
}

// Whether the kernel took the option.
template <class Value>
bool set_option(int socket, int level, int name, const Value& value) {
  return setsockopt(socket, level, name, &value, sizeof value) == 0;
}

// Zero where the kernel lacks the option.
template <class Value>
Value get_option(int socket, int level, int name) {
  Value value{};
  socklen_t size = sizeof value;
  getsockopt(socket, level, name, &value, &size);
  return value;
}

// Non-blocking, and closed on exec.
Descriptor open_udp_socket();
// To this size, or as near to it as this process may.
inline constexpr int kSocketBufferBytes = 32 << 20;
void enlarge_buffers(int socket);
// False leaves the cause in errno.
bool try_bind(const Descriptor& socket, Endpoint local);
Endpoint local_endpoint(const Descriptor& socket);
std::string errno_text();

}  // namespace sumbox
