// The plugin's sockets on loopback, called as NCCL calls them.
#include <doctest/doctest.h>

#include <algorithm>
#include <cstdarg>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <random>

#include "adapters/nccl/errors.hpp"
#include "adapters/nccl/sockets/handshake.hpp"
#include "adapters/nccl/sockets/socket_net.hpp"
#include "net/host/socket.hpp"

namespace sumbox::nccl {
namespace {

std::string last_warning;

void keep_warning(LogLevel /*level*/, unsigned long /*subsystems*/, const char* /*file*/,
                  int /*line*/, const char* format, ...) {
  va_list arguments;
  va_start(arguments, format);
  last_warning = va_arg(arguments, const char*);
  va_end(arguments);
}

struct Ends {
  explicit Ends(Striping striping = {}) : device{"lo", "", *parse_ipv4("127.0.0.1"), 1, striping} {
    set_logger(keep_warning);
    REQUIRE(net.listen(0, handle.data(), &listener) == Result::success);
  }
  ~Ends() {
    net.close_sender(sender);
    net.close_receiver(receiver);
    net.close_listener(listener);
  }

  void connect() {
    while (sender == nullptr || receiver == nullptr) {
      if (sender == nullptr)
        REQUIRE(net.connect(0, handle.data(), &sender, nullptr) == Result::success);
      if (receiver == nullptr) REQUIRE(net.accept(listener, &receiver, nullptr) == Result::success);
    }
  }

  // Both give null if too many are pending.
  void* send(std::string& text) const {
    void* request = nullptr;
    REQUIRE(net.send(sender, text.data(), text.size(), 0, nullptr, &request) == Result::success);
    return request;
  }
  void* receive(std::string& room) const {
    void *request = nullptr, *data = room.data();
    int bytes = room.size();
    REQUIRE(net.receive(receiver, 1, &data, &bytes, nullptr, nullptr, &request) == Result::success);
    return request;
  }

  Result wait(void* request) const {
    int is_done = 0;
    Result result = Result::success;
    while (result == Result::success && is_done == 0) result = net.test(request, &is_done, nullptr);
    return result;
  }

  Device device;
  Net net = socket_net({&device, 1});
  std::array<std::byte, kHandleBytes> handle{};
  void *listener = nullptr, *sender = nullptr, *receiver = nullptr;
};

constexpr std::array kStripings{Striping{}, Striping{1, 1}, Striping{2, 6}};

TEST_CASE("messages of any size arrive whole and in order, with many pending") {
  std::mt19937 random(1);
  std::vector<std::string> messages;
  for (const size_t size : {0, 1, 8192, 8193, 65536, 65537, 5'000'001})
    messages.emplace_back(size, 0);
  for (int more = 0; more < 100; ++more) messages.emplace_back(random() % (1 << random() % 19), 0);
  for (std::string& message : messages) std::ranges::generate(message, std::ref(random));

  for (const Striping striping : kStripings) {
    Ends ends(striping);
    ends.connect();
    std::vector<std::string> rooms;
    rooms.reserve(messages.size());
    for (const std::string& message : messages) rooms.emplace_back(message.size() + 9, '#');
    std::deque<void*> sends, receives;
    size_t sent = 0, expected = 0, received = 0;
    while (received < messages.size() || !sends.empty()) {
      for (void* request; sent < messages.size() && (request = ends.send(messages[sent])); ++sent)
        sends.push_back(request);
      for (void* request; expected < rooms.size() && (request = ends.receive(rooms[expected]));
           ++expected)
        receives.push_back(request);
      int is_done = 0, bytes = 0;
      if (!sends.empty())
        REQUIRE(ends.net.test(sends.front(), &is_done, &bytes) == Result::success);
      if (std::exchange(is_done, 0) != 0) sends.pop_front();
      if (receives.empty()) continue;
      REQUIRE(ends.net.test(receives.front(), &is_done, &bytes) == Result::success);
      if (is_done == 0) continue;
      receives.pop_front();
      CHECK(bytes == messages[received].size());
      CHECK((rooms[received] == messages[received] + "#########"));
      ++received;
    }
  }
}

TEST_CASE("a message that is too long is an error, and overruns nothing") {
  Ends ends;
  ends.connect();
  std::string message(100, 'x'), room(99, '#');
  REQUIRE(ends.wait(ends.send(message)) == Result::success);
  CHECK(ends.wait(ends.receive(room)) == Result::invalid_usage);
  CHECK(last_warning.find("sent 100 bytes where at most 99") != std::string::npos);
  CHECK(room == std::string(99, '#'));
}

TEST_CASE("a peer that has gone is an error, but only after its last message") {
  for (const Striping striping : kStripings) {
    Ends ends(striping);
    ends.connect();
    std::string last(20'000, 'x'), room(last.size(), '#');
    REQUIRE(ends.wait(ends.send(last)) == Result::success);
    ends.net.close_sender(std::exchange(ends.sender, nullptr));
    CHECK(ends.wait(ends.receive(room)) == Result::success);
    CHECK(room == last);
    CHECK(ends.wait(ends.receive(room)) == Result::remote_error);

    Ends deaf(striping);
    deaf.connect();
    deaf.net.close_receiver(std::exchange(deaf.receiver, nullptr));
    std::string message(32 << 20, 'x');
    CHECK(deaf.wait(deaf.send(message)) == Result::remote_error);
    deaf.net.close_sender(std::exchange(deaf.sender, nullptr));  // before its message
  }
}

TEST_CASE("whatever else connects to a listener is not taken for the sender") {
  Ends ends;
  Invitation invitation;
  std::memcpy(&invitation, ends.handle.data(), sizeof invitation);
  const sockaddr_in to = to_sockaddr(invitation.endpoint);
  std::vector<Descriptor> strangers;
  for (const size_t bytes : {size_t{0}, size_t{3}, sizeof(Hello)}) {
    const int stranger = strangers.emplace_back(socket(AF_INET, SOCK_STREAM, 0)).get();
    REQUIRE(connect(stranger, reinterpret_cast<const sockaddr*>(&to), sizeof to) == 0);
    const Hello wrong{.secret = invitation.secret + 1};
    REQUIRE(write(stranger, &wrong, bytes) == bytes);
  }
  ends.connect();
  std::string message = "the real one", room(message.size(), '#');
  REQUIRE(ends.wait(ends.send(message)) == Result::success);
  REQUIRE(ends.wait(ends.receive(room)) == Result::success);
  CHECK(room == message);
}

TEST_CASE("a listener that has gone is an error that names it") {
  Ends ends;
  ends.net.close_listener(std::exchange(ends.listener, nullptr));
  Result result = Result::success;
  while (result == Result::success)
    result = ends.net.connect(0, ends.handle.data(), &ends.sender, nullptr);
  CHECK(result == Result::remote_error);
  CHECK(last_warning.starts_with("cannot connect to a rank at 127.0.0.1:"));
}

TEST_CASE("NCCL's variables choose the interfaces and the sockets") {
  const auto has_loopback = [](const char* pattern) {
    setenv("NCCL_SOCKET_IFNAME", pattern, 1);
    return std::ranges::count(find_devices(), "lo", &Device::name) > 0;
  };
  for (const char* pattern : {"lo", "l", "=lo", "=none,lo", "^=l", "^none"})
    CHECK(has_loopback(pattern));
  for (const char* pattern : {"=l", "^l", "^none,lo", "^=lo", "loo"}) CHECK(!has_loopback(pattern));

  setenv("NCCL_SOCKET_IFNAME", "=lo", 1);
  CHECK(find_devices()[0].striping.sockets == 0);
  setenv("NCCL_SOCKET_NTHREADS", "99", 1);
  setenv("NCCL_NSOCKS_PERTHREAD", "99", 1);
  CHECK(find_devices()[0].striping.threads == 16);
  CHECK(find_devices()[0].striping.sockets == 64);
  for (const char* name : {"NCCL_SOCKET_IFNAME", "NCCL_SOCKET_NTHREADS", "NCCL_NSOCKS_PERTHREAD"})
    unsetenv(name);
}

}  // namespace
}  // namespace sumbox::nccl
