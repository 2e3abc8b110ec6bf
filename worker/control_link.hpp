#pragma once

#include <string>
#include <vector>

#include "protocol/messages.hpp"
#include "worker/fork_guard.hpp"
#include "worker/settings.hpp"

namespace sumbox {

// A group's TCP connection to the box. Only connecting blocks.
class ControlLink {
 public:
  explicit ControlLink(const Settings& settings);

  int descriptor() const { return socket_.get(); }

  // Also sends what the socket would not take before.
  void send(const std::vector<Message>& messages);
  // Adds what has come. False once the box has hung up, or has sent what is no message.
  bool receive(std::vector<Message>& messages);

 private:
  UnforkableSocket socket_;
  std::string unsent_;
  std::string unread_;
};

}  // namespace sumbox
