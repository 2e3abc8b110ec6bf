// What a rank needs of its surroundings, real or simulated, to reach its boxes.
#pragma once

#include <memory>
#include <string>

#include "worker/core/session.hpp"

namespace sumbox {

// The connection and the UDP ports of one session. They close with it.
class Link {
 public:
  virtual ~Link() = default;

  virtual Host& host() = 0;
  // Gives the session what has arrived.
  virtual void receive(Session& session, Time now) = 0;
  // Polls the session and sends all that it has. Returns when to do so again.
  virtual Time send(Session& session, Time now) = 0;
};

class Site {
 public:
  virtual ~Site() = default;

  // Begins to connect, and does not wait. Boxes are numbered as they are listed.
  virtual std::unique_ptr<Link> dial(size_t box) = 0;
  // For the journal's copies. Called at most once.
  virtual BufferPool& make_pool(size_t buffers, uint32_t buffer_bytes) = 0;
  virtual void warn(const std::string& text) = 0;
};

}  // namespace sumbox
