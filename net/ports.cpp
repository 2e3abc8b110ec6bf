#include "net/ports.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/setup_error.hpp"
#include "base/text.hpp"
#include "net/heap_pool.hpp"
#include "net/socket_port.hpp"
#include "net/udp_queue.hpp"

namespace sumbox {

Ports open_ports(const std::vector<PortSettings>& settings, size_t cores, uint64_t memory_bytes,
                 size_t extra_buffers) {
  uint32_t mtu = kMinMtu;
  for (const PortSettings& port : settings) mtu = std::max(mtu, port.mtu);
  const size_t buffer_bytes = mtu - kIpAndUdpBytes;

  Ports opened{.group_buffers = memory_bytes / buffer_bytes};
  opened.pool = std::make_unique<HeapPool>(
      opened.group_buffers + extra_buffers + settings.size() * cores * UdpQueue::kSpareBuffers,
      buffer_bytes);
  for (const PortSettings& port : settings) {
    try {
      if (port.driver != Driver::socket) throw SetupError("this build has no DPDK: use `socket`");
      opened.ports.push_back(open_socket_port(port, cores, *opened.pool));
    } catch (const SetupError& error) {
      throw SetupError(fmt::format("port {}: {}", printable(port.name), error.what()));
    }
  }
  return opened;
}

void attach_thread() {}

}  // namespace sumbox
