// Datagrams that can be told apart, and ways to move them.
#pragma once

#include <doctest/doctest.h>
#include <poll.h>

#include <algorithm>
#include <random>
#include <vector>

#include "base/setup_error.hpp"
#include "net/port.hpp"

namespace sumbox::test {

using Bytes = std::vector<std::byte>;

inline constexpr Ipv4 kLoopback{0x7f000001};

inline Bytes pattern(size_t size, unsigned seed) {
  std::minstd_rand random(seed + 1);
  Bytes bytes(size);
  for (std::byte& byte : bytes) byte = static_cast<std::byte>(random() >> 8);
  return bytes;
}

inline Bytes bytes_of(const Buffer& buffer) {
  return {buffer.bytes().begin(), buffer.bytes().end()};
}

inline Outgoing outgoing(BufferPool& pool, const Peer& to, const Bytes& bytes, uint8_t lane = 0) {
  Outgoing datagram{.to = to, .source_index = lane};
  std::copy_n(bytes.begin(), kHeaderBytes, datagram.header.begin());
  if (bytes.size() == kHeaderBytes) return datagram;
  datagram.payload = pool.allocate();
  REQUIRE(datagram.payload.size() >= bytes.size() - kHeaderBytes);
  datagram.payload.truncate(bytes.size() - kHeaderBytes);
  std::copy(bytes.begin() + kHeaderBytes, bytes.end(), datagram.payload.data());
  return datagram;
}

inline void send_all(Queue& queue, BufferPool& pool, const Peer& to, const std::vector<Bytes>& all,
                     uint8_t lane = 0) {
  std::vector<Outgoing> burst;
  burst.reserve(all.size());
  for (const Bytes& bytes : all) burst.push_back(outgoing(pool, to, bytes, lane));
  REQUIRE(queue.send(burst) == all.size());
}

// Whether `done` came true before a generous deadline.
template <class Done>
bool eventually(Done done) {
  const Time deadline = std::chrono::steady_clock::now() + 10s;
  while (!done()) {
    if (std::chrono::steady_clock::now() > deadline) return false;
    poll(nullptr, 0, 1);
  }
  return true;
}

// Appends all that waits in the queue.
inline void drain(Queue& queue, std::vector<Incoming>& received) {
  std::array<Incoming, Queue::kBurst> burst;
  while (const size_t count = queue.receive(burst, std::chrono::steady_clock::now())) {
    std::move(burst.begin(), burst.begin() + count, std::back_inserter(received));
  }
}

inline std::vector<Incoming> receive(Queue& queue, size_t count) {
  std::vector<Incoming> received;
  eventually([&] { return drain(queue, received), received.size() >= count; });
  REQUIRE(received.size() == count);
  return received;
}

inline void check_contents(const std::vector<Incoming>& received, const std::vector<Bytes>& sent) {
  REQUIRE(received.size() == sent.size());
  for (size_t i = 0; i < sent.size(); ++i) {
    CAPTURE(i);
    CHECK(bytes_of(received[i].bytes) == sent[i]);
    CHECK(reinterpret_cast<uintptr_t>(received[i].bytes.data()) % kBufferAlignment == 0);
  }
}

// Checks that `action` throws a SetupError of one line, with `words` in it.
template <class Action>
void check_refusal(Action action, const std::string& words) {
  std::string message = "nothing was thrown";
  try {
    action();
  } catch (const SetupError& error) {
    message = error.what();
  }
  CAPTURE(message);
  CHECK(message.find(words) != std::string::npos);
  CHECK(message.find('\n') == std::string::npos);
}

}  // namespace sumbox::test
