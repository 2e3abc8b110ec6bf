// What differs between DPDK's drivers, settled before DPDK starts.
#pragma once

#include <optional>
#include <string>

#include "net/host/interface.hpp"
#include "net/host/region.hpp"
#include "net/settings/port_settings.hpp"

namespace sumbox::dpdk {

struct DevicePlan {
  std::string arguments;               // of a virtual device
  std::optional<Interface> interface;  // where the kernel still drives the link
  std::string socket_path;             // of a memif
  size_t queues = 1;
  uint16_t ring_frames = 0;  // for each queue
  std::string fix;           // what to try, should the driver refuse
  size_t udp_ports = 1;      // from PortSettings::udp_port on
  bool is_worker = false;
};

// These throw a SetupError for a device that cannot work as it is.
DevicePlan plan_device(const PortSettings& settings, size_t cores);
DevicePlan plan_worker_device(const PortSettings& settings, size_t udp_ports);

// In full and in lower case: 0000:3b:00.0 for 3B:00.0.
std::string pci_address(const std::string& device);

// The room that a frame needs, with the header that af_packet's ring puts before it, in the whole
// KiB in which NICs size their buffers.
constexpr uint16_t frame_room(uint32_t mtu) {
  constexpr size_t kHeadersBytes = 84;
  return round_up(mtu + kHeadersBytes, kKiB);
}

inline constexpr uint16_t kXdpRingFrames = 2048;  // fixed by the driver
inline constexpr uint16_t kPciRingFrames = 2048;
// Each frame to send is two mbufs, and may be the last to hold its payload's.
inline constexpr size_t kPciRingBuffers = kPciRingFrames + kPciRingFrames / 2 * 3;

}  // namespace sumbox::dpdk
