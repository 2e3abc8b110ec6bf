#include "worker/control_link.hpp"

#include <fmt/core.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>

#include <array>
#include <cstring>
#include <system_error>

#include "worker/error.hpp"
#include "worker/poller.hpp"

namespace sumbox {
namespace {

constexpr Duration kConnectTimeout = 8s;  // long enough for TCP's fourth try

sockaddr_in resolve(const Settings& settings) {
  const addrinfo hints{.ai_family = AF_INET, .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (const int error = getaddrinfo(settings.box_host.c_str(), nullptr, &hints, &found)) {
    throw WorkerError(Status::unreachable,
                      fmt::format("cannot find the box \"{}\": {}: check SUMBOX_ADDR",
                                  settings.box_host, gai_strerror(error)));
  }
  sockaddr_in address{};
  std::memcpy(&address, found->ai_addr, sizeof address);
  freeaddrinfo(found);
  address.sin_port = htons(settings.box_port);
  return address;
}

// Returns the errno, or 0.
int connect_in_time(int socket, const sockaddr_in& address) {
  if (connect(socket, reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0) return 0;
  if (errno != EINPROGRESS) return errno;
  pollfd writable{.fd = socket, .events = POLLOUT};
  for (const Time until = clock_now() + kConnectTimeout; poll(&writable, 1, 100) <= 0;) {
    if (clock_now() > until) return ETIMEDOUT;
  }
  int error = 0;
  socklen_t size = sizeof error;
  getsockopt(socket, SOL_SOCKET, SO_ERROR, &error, &size);
  return error;
}

}  // namespace

ControlLink::ControlLink(const Settings& settings) {
  if (const int error = connect_in_time(descriptor(), resolve(settings))) {
    throw WorkerError(Status::unreachable,
                      fmt::format("cannot reach the box at {}: {}: check that sumboxd is running, "
                                  "and that SUMBOX_ADDR is its control.listen",
                                  settings.box(), std::generic_category().message(error)));
  }
  // With linear timeouts, a few lost heartbeats in a row do not add up to a dead rank.
  const int on = 1;
  setsockopt(descriptor(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
  setsockopt(descriptor(), IPPROTO_TCP, TCP_THIN_LINEAR_TIMEOUTS, &on, sizeof on);
}

void ControlLink::send(const std::vector<Message>& messages) {
  for (const Message& message : messages) unsent_ += encode(message);
  if (unsent_.empty()) return;
  // An error is left for receive() to find, after whatever the box said last.
  const ssize_t sent = ::send(descriptor(), unsent_.data(), unsent_.size(), MSG_NOSIGNAL);
  if (sent > 0) unsent_.erase(0, sent);
  // A group can outlive its connection, and then nobody will read this.
  if (sent < 0 && errno != EAGAIN && errno != EINTR) unsent_.clear();
}

bool ControlLink::receive(std::vector<Message>& messages) {
  std::array<char, 16 * kKiB> chunk;
  const ssize_t size = recv(descriptor(), chunk.data(), chunk.size(), 0);
  if (size <= 0) return size < 0 && (errno == EAGAIN || errno == EINTR);
  unread_.append(chunk.data(), size);
  for (size_t end = 0; (end = unread_.find('\n')) != std::string::npos; unread_.erase(0, end + 1)) {
    std::optional<Message> message = decode(std::string_view(unread_).substr(0, end));
    if (!message) return false;
    messages.push_back(std::move(*message));
  }
  return unread_.size() <= kMaxLineToRank;
}

}  // namespace sumbox
