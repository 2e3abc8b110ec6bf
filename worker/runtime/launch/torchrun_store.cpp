#include "worker/runtime/launch/torchrun_store.hpp"

#include <fmt/core.h>
#include <netdb.h>
#include <poll.h>

#include <array>
#include <cstring>
#include <memory>

#include "net/host/socket.hpp"
#include "worker/runtime/error.hpp"
#include "worker/runtime/poller.hpp"

namespace sumbox {
namespace {

// The store runs before any rank starts, so only a busy one is slow.
constexpr Duration kStoreTimeout = 20s;
constexpr size_t kMaxValueBytes = 4 * kKiB;

// The store's protocol: a query is a byte and its arguments, and a text follows its length.
constexpr uint8_t kValidate = 0;
constexpr uint8_t kCompareAndSet = 2;
constexpr uint32_t kStoreMagic = 0x3c85f7ce;
using TextLength = uint64_t;

std::string bytes_of(auto number) {
  return {reinterpret_cast<const char*>(&number), sizeof number};
}

std::string with_length(const std::string& text) {
  return bytes_of(TextLength{text.size()}) + text;
}

struct Reply {
  std::optional<std::string> value;
  bool timed_out = false;
};

bool becomes_ready(const Descriptor& socket, int16_t event, Time deadline) {
  pollfd wanted{.fd = socket.get(), .events = event};
  while (clock_now() < deadline) {
    if (poll(&wanted, 1, 100) > 0) return true;
  }
  return false;
}

Reply ask_store(const addrinfo& address, const std::string& request) {
  const Time deadline = clock_now() + kStoreTimeout;
  const Descriptor socket(
      ::socket(address.ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  if (!socket && errno != EAFNOSUPPORT) throw_system_error("open a socket");
  if (connect(socket.get(), address.ai_addr, address.ai_addrlen) != 0 && errno != EINPROGRESS) {
    return {};
  }
  if (!becomes_ready(socket, POLLOUT, deadline)) return {.timed_out = true};
  if (send(socket.get(), request.data(), request.size(), MSG_NOSIGNAL) < 0) return {};

  std::array<char, sizeof(TextLength) + kMaxValueBytes> reply{};
  for (size_t received = 0; becomes_ready(socket, POLLIN, deadline);) {
    const ssize_t size = recv(socket.get(), reply.data() + received, reply.size() - received, 0);
    if (size <= 0) return {};
    received += size;
    TextLength length = 0;
    std::memcpy(&length, reply.data(), sizeof length);
    if (length > kMaxValueBytes) return {};
    if (received >= sizeof length + length) return {std::string(&reply[sizeof length], length)};
  }
  return {.timed_out = true};
}

}  // namespace

std::optional<std::string> set_in_store_once(const std::string& host, const std::string& port,
                                             const std::string& key, const std::string& value) {
  const addrinfo hints{.ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (getaddrinfo(host.c_str(), port.c_str(), &hints, &found) != 0) return std::nullopt;
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> addresses(found, freeaddrinfo);

  const std::string request = bytes_of(kValidate) + bytes_of(kStoreMagic) +
                              bytes_of(kCompareAndSet) + with_length(key) + with_length("") +
                              with_length(value);
  bool timed_out = false;
  for (const addrinfo* address = found; address != nullptr; address = address->ai_next) {
    const Reply reply = ask_store(*address, request);
    if (reply.value) return reply.value;
    timed_out |= reply.timed_out;
  }
  if (!timed_out) return std::nullopt;
  throw WorkerError(Status::unreachable,
                    fmt::format("torchrun's store at {}:{} did not say which launch this is: check "
                                "MASTER_ADDR, or give all ranks one SUMBOX_LAUNCH",
                                host, port));
}

}  // namespace sumbox
