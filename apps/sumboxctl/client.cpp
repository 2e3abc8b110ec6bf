#include "apps/sumboxctl/client.hpp"

#include <fmt/core.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <array>
#include <cerrno>
#include <system_error>

#include "base/setup_error.hpp"
#include "net/descriptor.hpp"

namespace sumbox {
namespace {

constexpr size_t kMaxReplyBytes = 256 * kMiB;

std::string advice_for(int error) {
  switch (error) {
    case ENOENT:
      return "there is no such socket; start sumboxd, or give its control.admin_socket with "
             "--socket";
    case ECONNREFUSED:
      return "nothing listens there; start sumboxd, or give its control.admin_socket with --socket";
    case EACCES:
    case EPERM:
      return "permission denied; run as the user who runs sumboxd, or join the socket's group";
    case EAGAIN:
      return "the box did not answer in time; see whether sumboxd is stopped, or raise --timeout";
    case EPIPE:
    case ECONNRESET:
      return "the box hung up before it had answered; see sumboxd's log";
    default:
      return std::generic_category().message(error) + "; check --socket";
  }
}

class AdminConnection {
 public:
  AdminConnection(std::string path, Duration timeout)
      : path_(std::move(path)),
        deadline_(std::chrono::steady_clock::now() + timeout),
        socket_(::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0)) {
    if (!socket_) fail(advice_for(errno));
  }

  void connect() const {
    sockaddr_un address = {.sun_family = AF_UNIX};
    if (path_.size() >= sizeof address.sun_path) {
      fail("the path is too long for a socket; give it relative to a nearer folder");
    }
    path_.copy(address.sun_path, path_.size());
    in_time([&] {
      return ::connect(socket_.get(), reinterpret_cast<sockaddr*>(&address), sizeof address);
    });
  }

  void send(std::string_view text) const {
    while (!text.empty()) {
      text.remove_prefix(
          in_time([&] { return ::send(socket_.get(), text.data(), text.size(), MSG_NOSIGNAL); }));
    }
  }

  std::string receive_line() const {
    std::string line;
    std::array<char, 16384> block;
    while (line.size() <= kMaxReplyBytes) {
      const std::string_view piece(block.data(), in_time([&] {
                                     return ::recv(socket_.get(), block.data(), block.size(), 0);
                                   }));
      if (piece.empty()) fail(advice_for(ECONNRESET));
      const size_t end = piece.find('\n');
      line += piece.substr(0, end);
      if (end != std::string_view::npos) return line;
    }
    fail(fmt::format("the answer passes {}; check --socket", size_to_string(kMaxReplyBytes)));
  }

 private:
  [[noreturn]] void fail(std::string_view problem) const {
    throw SetupError(fmt::format("{}: {}", path_, problem));
  }

  // Makes a blocking call that gives up at the deadline.
  template <typename Call>
  size_t in_time(const Call& call) const {
    while (true) {
      const int64_t left_us = (deadline_ - std::chrono::steady_clock::now()) / 1us;
      if (left_us <= 0) fail(advice_for(EAGAIN));
      const timeval left = {left_us / 1'000'000, left_us % 1'000'000};
      for (const int direction : {SO_SNDTIMEO, SO_RCVTIMEO}) {
        ::setsockopt(socket_.get(), SOL_SOCKET, direction, &left, sizeof left);
      }
      if (const ssize_t result = call(); result >= 0) return result;
      if (errno != EINTR) fail(advice_for(errno));
    }
  }

  std::string path_;
  Time deadline_;
  Descriptor socket_;
};

}  // namespace

std::string ask_box(const std::string& socket_path, std::string_view request, Duration timeout) {
  const AdminConnection connection(socket_path, timeout);
  connection.connect();
  connection.send(std::string(request) + '\n');
  return connection.receive_line();
}

}  // namespace sumbox
