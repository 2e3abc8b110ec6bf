#include "control/client/line_socket.hpp"

#include <sys/socket.h>
#include <sys/un.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <system_error>

namespace sumbox {
namespace {

[[noreturn]] void throw_error(int error) {
  throw std::system_error(error, std::generic_category());
}

}  // namespace

template <typename Call>
size_t LineSocket::in_time(Time deadline, const Call& call) const {
  while (true) {
    const int64_t left_us = (deadline - std::chrono::steady_clock::now()) / 1us;
    if (left_us <= 0) throw_error(EAGAIN);
    const timeval left = {left_us / 1'000'000, left_us % 1'000'000};
    for (const int direction : {SO_SNDTIMEO, SO_RCVTIMEO}) {
      ::setsockopt(socket_.get(), SOL_SOCKET, direction, &left, sizeof left);
    }
    if (const ssize_t result = call(socket_.get()); result >= 0) return result;
    if (errno != EINTR) throw_error(errno);
  }
}

LineSocket LineSocket::connect(const std::string& path, Time deadline) {
  sockaddr_un address = {.sun_family = AF_UNIX};
  if (path.size() >= sizeof address.sun_path) throw_error(ENAMETOOLONG);
  path.copy(address.sun_path, path.size());
  LineSocket made(Descriptor(::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0)));
  if (!made.socket_) throw_error(errno);
  made.in_time(deadline, [&](int socket) {
    return ::connect(socket, reinterpret_cast<sockaddr*>(&address), sizeof address);
  });
  return made;
}

void LineSocket::skip_past(std::string_view text, Time deadline) const {
  std::string last(text.size(), '\0');
  while (last != text) {
    std::shift_left(last.begin(), last.end(), 1);
    const auto receive = [&](int socket) { return ::recv(socket, &last.back(), 1, 0); };
    if (in_time(deadline, receive) == 0) throw_error(ECONNRESET);
  }
}

std::string LineSocket::ask(std::string_view line, Time deadline) const {
  const std::string request = std::string(line) + '\n';
  for (std::string_view rest = request; !rest.empty();) {
    rest.remove_prefix(in_time(deadline, [&](int socket) {
      return ::send(socket, rest.data(), rest.size(), MSG_NOSIGNAL);
    }));
  }
  std::string reply;
  std::array<char, 16384> block;
  while (reply.size() <= kMaxLineBytes) {
    const size_t size = in_time(
        deadline, [&](int socket) { return ::recv(socket, block.data(), block.size(), 0); });
    if (size == 0) throw_error(ECONNRESET);
    const std::string_view piece(block.data(), size);
    const size_t end = piece.find('\n');
    reply += piece.substr(0, end);
    if (end != std::string_view::npos) return reply;
  }
  throw_error(EMSGSIZE);
}

}  // namespace sumbox
