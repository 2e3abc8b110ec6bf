#include "adapters/nccl/sockets/handshake.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cerrno>
#include <random>

#include "net/host/socket.hpp"
#include "worker/runtime/error.hpp"
#include "worker/runtime/poller.hpp"

namespace sumbox::nccl {
namespace {

constexpr size_t kMaxCallers = 256;  // that have not said who they are
constexpr Duration kConnectTimeout = 60s;

}  // namespace

Listener::Listener(const Device& device) : socket_(open_tcp_socket()) {
  if (!try_bind(socket_, {device.address, 0}) || listen(socket_.get(), SOMAXCONN) != 0)
    throw_system_error("listen for another rank");
  std::random_device random;
  invitation_ = {.endpoint = local_endpoint(socket_),
                 .striping = device.striping,
                 .secret = uint64_t{random()} << 32 | random()};
}

std::unique_ptr<Connection> Listener::accept() {
  streams_.resize(1 + invitation_.striping.sockets);
  sockaddr_in from{};
  socklen_t size = sizeof from;
  Descriptor socket(accept4(socket_.get(), reinterpret_cast<sockaddr*>(&from), &size,
                            SOCK_NONBLOCK | SOCK_CLOEXEC));
  if (socket) {
    if (callers_.size() == kMaxCallers) callers_.pop_front();
    callers_.push_back({{std::move(socket), Direction::receive, to_endpoint(from).address}});
  } else if (errno == EMFILE || errno == ENFILE || errno == ENOMEM || errno == ENOBUFS) {
    throw_system_error("accept another rank's connection");  // the rest concern one caller
  }
  for (auto caller = callers_.begin(); caller != callers_.end();)
    caller = is_settled(*caller) ? callers_.erase(caller) : caller + 1;

  if (std::ranges::any_of(streams_, [](const Stream& each) { return !each.socket; }))
    return nullptr;
  return std::make_unique<Connection>(std::exchange(streams_, {}), invitation_.striping.threads);
}

// Once it has been let in or turned away.
bool Listener::is_settled(Caller& caller) {
  auto& [stream, hello, heard] = caller;
  try {
    heard += stream.transfer(reinterpret_cast<std::byte*>(&hello) + heard, sizeof hello - heard);
  } catch (const WorkerError&) {
    return true;
  }
  if (heard < sizeof hello) return false;
  if (hello.secret == invitation_.secret && hello.index < streams_.size())
    streams_[hello.index] = std::move(stream);
  return true;
}

Connector::Connector(const Invitation& invitation)
    : invitation_(invitation), deadline_(clock_now() + kConnectTimeout) {
  streams_.resize(1 + invitation.striping.sockets);
  said_.resize(streams_.size());
  for (Stream& stream : streams_) dial(stream);
}

void Connector::dial(Stream& stream) const {
  stream = {open_tcp_socket(), Direction::send, invitation_.endpoint.address};
  const sockaddr_in to = to_sockaddr(invitation_.endpoint);
  if (::connect(stream.socket.get(), reinterpret_cast<const sockaddr*>(&to), sizeof to) != 0 &&
      errno != EINPROGRESS) {
    fail(errno_text());
  }
}

std::unique_ptr<Connection> Connector::connect() {
  bool is_done = true;
  for (size_t index = 0; index < streams_.size(); ++index) is_done &= greet(index);
  if (is_done)
    return std::make_unique<Connection>(std::move(streams_), invitation_.striping.threads);
  if (clock_now() > deadline_) fail(fmt::format("no answer in {:g} s", seconds(kConnectTimeout)));
  return nullptr;
}

// Sending waits for the connection, and reports how that failed.
bool Connector::greet(size_t index) {
  const Hello hello{invitation_.secret, index};
  size_t& said = said_[index];
  if (said == sizeof hello) return true;
  const ssize_t sent =
      send(streams_[index].socket.get(), reinterpret_cast<const char*>(&hello) + said,
           sizeof hello - said, MSG_NOSIGNAL);
  if (sent >= 0) {
    said += sent;
  } else if (errno == EHOSTUNREACH && said == 0) {
    dial(streams_[index]);  // ARP can time out while a large job starts
  } else if (errno != EAGAIN && errno != EINTR) {
    fail(errno_text());
  }
  return said == sizeof hello;
}

void Connector::fail(const std::string& cause) const {
  throw WorkerError(Status::rank_lost,
                    fmt::format("cannot connect to a rank at {}: {}: check that it is running, and "
                                "that NCCL_SOCKET_IFNAME names interfaces that reach each other",
                                to_string(invitation_.endpoint), cause));
}

}  // namespace sumbox::nccl
