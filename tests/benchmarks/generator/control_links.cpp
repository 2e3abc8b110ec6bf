#include "control_links.hpp"

#include <netinet/tcp.h>

#include <algorithm>
#include <array>

#include "base/text.hpp"
#include "net/host/socket.hpp"

namespace sumbox::generator {

ControlConnection::ControlConnection(Endpoint box) : socket_(socket(AF_INET, SOCK_STREAM, 0)) {
  if (!socket_) throw SetupError("cannot open a connection for each rank: raise `ulimit -n`");
  set_option(socket_.get(), SOL_SOCKET, SO_RCVTIMEO, timeval{.tv_sec = kSilenceLimit / 1s});
  set_option(socket_.get(), IPPROTO_TCP, TCP_NODELAY, 1);
  const sockaddr_in address = to_sockaddr(box);
  if (connect(socket_.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0) {
    const std::string cause = errno_text();
    throw SetupError("cannot reach " + to_string(box) + " (" + cause + "): start the box first");
  }
}

void ControlConnection::send(const Message& message) const {
  const std::string line = encode(message);
  ::send(socket_.get(), line.data(), line.size(), MSG_NOSIGNAL);  // a failure shows as silence
}

void ControlConnection::keep_alive() {
  send(message::Heartbeat{.busy = true});
  while (next(MSG_DONTWAIT)) continue;
}

std::optional<Message> ControlConnection::next(int receive_flags) {
  size_t end = 0;
  while ((end = unread_.find('\n')) == std::string::npos) {
    std::array<char, 4096> piece;
    const ssize_t size = recv(socket_.get(), piece.data(), piece.size(), receive_flags);
    if (size <= 0) return std::nullopt;
    unread_.append(piece.data(), size);
  }
  std::optional<Message> message = decode(std::string_view(unread_).substr(0, end));
  unread_.erase(0, end + 1);
  if (!message) throw SetupError("the box sent a line that is no message");
  if (const auto* failure = std::get_if<Failure>(&*message)) {
    throw SetupError("the box says: " + printable(failure->text));
  }
  return message;
}

void Heartbeats::tend(Time now) {
  if (connections_.empty()) return;
  for (due_ = std::max(due_, now - kHeartbeatInterval); due_ <= now;
       due_ += kHeartbeatInterval / connections_.size()) {
    connections_[turn_++ % connections_.size()].keep_alive();
  }
}

}  // namespace sumbox::generator
