#pragma once

#include <string>
#include <vector>

#include "protocol/messages.hpp"
#include "worker/runtime/box_address.hpp"
#include "worker/runtime/fork_guard.hpp"

namespace sumbox {

// A TCP connection to a box. Nothing blocks: the box speaks first, so its greeting or an error is
// how connecting ends.
class ControlLink {
 public:
  explicit ControlLink(const BoxAddress::Answer& address);

  int descriptor() const { return socket_.get(); }

  void add(const Message& message) { unsent_ += encode(message); }
  // Sends what has been added. What the socket will not take waits for the next call.
  void flush();
  // Adds what has come. False once it has failed, or the box has hung up or sent what is no
  // message.
  bool receive(std::vector<Message>& messages);
  // Empty unless it was the system that ended it.
  const std::string& error() const { return error_; }

 private:
  UnforkableSocket socket_;
  std::string error_;
  std::string unsent_;
  std::string unread_;
};

}  // namespace sumbox
