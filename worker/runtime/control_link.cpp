#include "worker/runtime/control_link.hpp"

#include <netinet/tcp.h>
#include <sys/socket.h>

#include <array>
#include <system_error>

#include "net/host/socket.hpp"

namespace sumbox {

ControlLink::ControlLink(const BoxAddress::Answer& address) {
  if (const auto* unknown = std::get_if<std::string>(&address)) {
    error_ = *unknown;
    return;
  }
  const sockaddr_in to = to_sockaddr(std::get<Endpoint>(address));
  if (connect(descriptor(), reinterpret_cast<const sockaddr*>(&to), sizeof to) != 0 &&
      errno != EINPROGRESS) {
    error_ = std::generic_category().message(errno);
  }
  // With linear timeouts, a few lost heartbeats in a row do not add up to a dead rank.
  const int on = 1;
  setsockopt(descriptor(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
  setsockopt(descriptor(), IPPROTO_TCP, TCP_THIN_LINEAR_TIMEOUTS, &on, sizeof on);
}

void ControlLink::flush() {
  if (unsent_.empty()) return;
  // An error is left for receive() to find, after whatever the box said last.
  const ssize_t sent = ::send(descriptor(), unsent_.data(), unsent_.size(), MSG_NOSIGNAL);
  if (sent > 0) unsent_.erase(0, sent);
  // A group can outlive its connection, and then nobody will read this.
  if (sent < 0 && errno != EAGAIN && errno != EINTR) unsent_.clear();
}

bool ControlLink::receive(std::vector<Message>& messages) {
  if (!error_.empty()) return false;
  std::array<char, 16 * kKiB> chunk;
  const ssize_t size = recv(descriptor(), chunk.data(), chunk.size(), 0);
  if (size < 0 && (errno == EAGAIN || errno == EINTR)) return true;
  if (size < 0) error_ = std::generic_category().message(errno);
  if (size <= 0) return false;
  unread_.append(chunk.data(), size);
  for (size_t end = 0; (end = unread_.find('\n')) != std::string::npos; unread_.erase(0, end + 1)) {
    std::optional<Message> message = decode(std::string_view(unread_).substr(0, end));
    if (!message) return false;
    messages.push_back(std::move(*message));
  }
  return unread_.size() <= kMaxLineToRank;
}

}  // namespace sumbox
