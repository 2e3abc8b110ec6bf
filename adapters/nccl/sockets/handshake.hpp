// How two ranks make a Connection. No call blocks, and each throws WorkerError on failure.
#pragma once

#include <memory>
#include <vector>

#include "adapters/nccl/sockets/connection.hpp"
#include "adapters/nccl/sockets/devices.hpp"
#include "base/units.hpp"

namespace sumbox::nccl {

// What a receiver tells a sender, through NCCL.
struct Invitation {
  static constexpr uint32_t kMagic = 0x314e4253;  // "SBN1"

  uint32_t magic = kMagic;
  Endpoint endpoint;
  Striping striping;
  uint64_t secret = 0;  // by which it knows the sender from whatever else finds its port
};

// The first bytes on each socket.
struct Hello {
  uint64_t secret = 0;
  uint64_t index = 0;  // of the socket in its connection
};

class Listener {
 public:
  explicit Listener(const Device& device);

  const Invitation& invitation() const { return invitation_; }
  // Null until all of a sender's sockets have come.
  std::unique_ptr<Connection> accept();

 private:
  struct Caller {
    Stream stream;
    Hello hello;
    size_t heard = 0;
  };

  bool is_settled(Caller& caller);

  Descriptor socket_;
  Invitation invitation_;
  std::deque<Caller> callers_;
  std::vector<Stream> streams_;
};

class Connector {
 public:
  explicit Connector(const Invitation& invitation);

  // Null until every socket is connected.
  std::unique_ptr<Connection> connect();

 private:
  void dial(Stream& stream) const;
  bool greet(size_t index);
  [[noreturn]] void fail(const std::string& cause) const;

  const Invitation invitation_;
  const Time deadline_;
  std::vector<Stream> streams_;
  std::vector<size_t> said_;  // of each one's hello
};

}  // namespace sumbox::nccl
