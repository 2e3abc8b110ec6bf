#include "net/dpdk/memif_relay.hpp"

#include <fmt/format.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/un.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <random>

#include "base/setup_error.hpp"
#include "base/text.hpp"
#include "net/host/socket.hpp"

namespace sumbox::dpdk {
namespace {

// Of memif's protocol, the relay knows only this. A message may bring one descriptor.
struct MemifMessage {
  static constexpr uint16_t kConnected = 7;  // the handshake's last
  static constexpr uint16_t kDisconnect = 8;

  uint16_t type;
  std::array<std::byte, 126> body;
};

// `call` is bind or connect. A name that starts with a zero byte is in no file system.
template <class Call>
Descriptor unix_socket_at(const std::string& name, Call call) {
  sockaddr_un address{.sun_family = AF_UNIX};
  const size_t size =
      offsetof(sockaddr_un, sun_path) + name.copy(address.sun_path, sizeof address.sun_path);
  Descriptor made(socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  const bool worked = call(made.get(), reinterpret_cast<sockaddr*>(&address), size) == 0;
  return worked ? std::move(made) : Descriptor();
}

Descriptor accept_from(const Descriptor& listener) {
  return Descriptor(accept4(listener.get(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK));
}

// The first that is readable.
template <class... Descriptors>
int await_any(const Descriptors&... descriptors) {
  std::array watched{pollfd{descriptors.get(), POLLIN}...};
  while (poll(watched.data(), watched.size(), -1) <= 0) continue;
  return std::ranges::find_if(watched, [](const pollfd& each) { return each.revents != 0; })->fd;
}

}  // namespace

MemifRelay::MemifRelay(Role role, std::string path)
    : role_(role),
      path_(std::move(path)),
      listens_at_(role == Role::server ? path_
                                       : fmt::format("{}sumbox-memif-{}-{}", '\0', getpid(),
                                                     std::random_device()())),
      listener_(unix_socket_at(listens_at_, bind)),
      stop_(eventfd(0, EFD_CLOEXEC)) {
  if (!listener_ || !stop_ || listen(listener_.get(), 4) != 0) {
    const std::string cause = errno_text();
    throw SetupError(fmt::format("cannot make a socket for {} ({}): choose another path",
                                 printable(path_), cause));
  }
  thread_ = std::thread([this] { run(); });
}

MemifRelay::~MemifRelay() {
  eventfd_write(stop_.get(), 1);
  thread_.join();
  if (role_ == Role::server) unlink(path_.c_str());
}

std::string MemifRelay::device_arguments() const {
  return role_ == Role::server ? "role=server,socket-abstract=no,socket=" + inner_path(path_)
                               : "role=client,socket-abstract=yes,socket=" + listens_at_.substr(1);
}

void MemifRelay::run() {
  pthread_setname_np(pthread_self(), "sumbox-memif");
  while (await_any(stop_, listener_) != stop_.get()) {
    const Descriptor caller = accept_from(listener_);
    if (role_ == Role::server) {
      relay(caller, unix_socket_at(inner_path(path_), connect));
    } else if (get_option<ucred>(caller.get(), SOL_SOCKET, SO_PEERCRED).pid == getpid()) {
      relay(unix_socket_at(path_, connect), caller);
    }
  }
}

void MemifRelay::relay(const Descriptor& peer, const Descriptor& dpdk) {
  peer_ = peer.get();
  for (bool goes_on = peer && dpdk; goes_on;) {
    const int ready = await_any(stop_, peer, dpdk, listener_);
    if (ready == stop_.get()) break;
    if (ready == listener_.get()) {
      accept_from(listener_);  // and close it: a memif has one peer
    } else {
      goes_on = pass_message(ready, ready == peer.get() ? dpdk.get() : peer.get());
    }
  }
  peer_ = -1;
  if (dpdk) disconnect(dpdk);
  ++disconnects_;
}

// False when the connection is over. After the handshake, any message can only mean that.
bool MemifRelay::pass_message(int from, int to) {
  MemifMessage message{};
  iovec piece{&message, sizeof message};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int))> control{};
  msghdr header{.msg_iov = &piece,
                .msg_iovlen = 1,
                .msg_control = control.data(),
                .msg_controllen = control.size()};
  const ssize_t size = recvmsg(from, &header, MSG_CMSG_CLOEXEC);
  Descriptor brought;
  if (const cmsghdr* extra = CMSG_FIRSTHDR(&header); extra && extra->cmsg_type == SCM_RIGHTS) {
    int number = -1;
    std::memcpy(&number, CMSG_DATA(extra), sizeof number);
    brought = Descriptor(number);
  } else {
    header.msg_controllen = 0;
  }
  if (size != sizeof message || connected_ || message.type == MemifMessage::kDisconnect) {
    return false;
  }
  if (message.type == MemifMessage::kConnected) connected_ = true;
  return sendmsg(to, &header, MSG_NOSIGNAL) == size;
}

void MemifRelay::disconnect(const Descriptor& dpdk) {
  // guard() writes and reads these two in the other order, so one side always sees the other.
  connected_ = false;
  while (in_burst_) std::this_thread::yield();
  shutdown(dpdk.get(), SHUT_WR);
  // DPDK closes its end last of all. A forked child may keep that open, hence the limit.
  constexpr int kLongestWaitMs = 1000;
  pollfd closed{dpdk.get(), POLLRDHUP};
  poll(&closed, 1, kLongestWaitMs);
}

}  // namespace sumbox::dpdk
