#pragma once

#include <deque>
#include <string>

#include "base/setup_error.hpp"
#include "net/host/descriptor.hpp"
#include "protocol/messages.hpp"

namespace sumbox::generator {

// One rank's connection to the box. Its calls block, and throw when the box fails the group.
class ControlConnection {
 public:
  explicit ControlConnection(Endpoint box);

  void send(const Message& message) const;
  // Passes over messages of other types.
  template <class Wanted>
  Wanted await() {
    for (;;) {
      const std::optional<Message> message = next(0);
      if (!message) throw SetupError("the box has gone silent: see its log");
      if (const auto* wanted = std::get_if<Wanted>(&*message)) return *wanted;
    }
  }
  // Sends a heartbeat, and reads what has come without waiting.
  void keep_alive();

 private:
  std::optional<Message> next(int receive_flags);

  Descriptor socket_;
  std::string unread_;
};

// Keeps the connections of running groups alive. Their heartbeats are spread over the interval, so
// that thousands of them never stop the packets for long.
class Heartbeats {
 public:
  void add(ControlConnection connection) { connections_.push_back(std::move(connection)); }
  void tend(Time now);

 private:
  std::deque<ControlConnection> connections_;
  size_t turn_ = 0;
  Time due_{};
};

}  // namespace sumbox::generator
