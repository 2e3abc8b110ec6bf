#pragma once

#include <atomic>
#include <string>
#include <thread>

#include "net/host/descriptor.hpp"

namespace sumbox::dpdk {

// A proxy for a memif's control connection, between DPDK and the peer.
//
// When that connection ends, DPDK unmaps the rings on a thread of its own, even under a running
// burst. The relay passes the handshake on, and holds back the end until no burst is running.
class MemifRelay {
 public:
  enum class Role { server, client };

  // `path` is the socket that the server listens on. Throws a SetupError.
  MemifRelay(Role role, std::string path);
  ~MemifRelay();

  // Where a server's DPDK listens, beside `path`.
  static std::string inner_path(const std::string& path) { return path + ".dpdk"; }
  // What makes DPDK's driver talk to the relay.
  std::string device_arguments() const;

  // Calls `burst` and returns what it does, or 0 with no peer. For one thread at a time.
  template <class Burst>
  size_t guard(Burst burst) {
    in_burst_ = true;
    const size_t frames = connected_ ? burst() : 0;
    in_burst_.store(false, std::memory_order_release);
    return frames;
  }

  // How many connections have ended or failed. DPDK is done with them.
  uint64_t disconnects() const { return disconnects_; }
  // The connection that the peer sees, or -1.
  int peer_descriptor() const { return peer_; }

 private:
  void run();
  void relay(const Descriptor& peer, const Descriptor& dpdk);
  bool pass_message(int from, int to);
  void disconnect(const Descriptor& dpdk);

  Role role_;
  std::string path_;
  std::string listens_at_;
  Descriptor listener_;
  Descriptor stop_;
  std::atomic<bool> connected_{false};
  std::atomic<bool> in_burst_{false};
  std::atomic<uint64_t> disconnects_{0};
  std::atomic<int> peer_{-1};
  std::thread thread_;
};

}  // namespace sumbox::dpdk
