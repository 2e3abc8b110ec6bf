#pragma once

#include <functional>
#include <string>

#include "frames.hpp"
#include "net/host/descriptor.hpp"
#include "net/settings/port_settings.hpp"

namespace sumbox::test {

// Moves this thread to a new network namespace with one veth pair: box0, with no address, and
// host0, on which the kernel is kHost. Where that is not allowed, says why and returns false.
bool enter_private_network(uint32_t mtu = 9000);

// If not, says why.
bool may_use_xdp();

// Runs a shell command, which must succeed, and returns its output.
std::string run(const std::string& command);

// On box0, as kBox.
PortSettings box_port(Driver driver, uint32_t mtu = 9000);

// Raw frames in and out of an interface.
class Tap {
 public:
  explicit Tap(const char* interface);

  void inject(const Bytes& frame);
  // Whether this very frame has arrived.
  bool saw(const Bytes& frame) {
    return saw_any([&](const Bytes& seen) { return seen == frame; });
  }
  bool saw_any(const std::function<bool(const Bytes&)>& matches);

 private:
  Descriptor socket_;
  std::vector<Bytes> seen_;
};

}  // namespace sumbox::test
