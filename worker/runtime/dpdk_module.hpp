// What libsumbox and libsumbox_dpdk.so agree on. C++ types cross here, so their versions must
// match.
#pragma once

#include <span>

#include "net/nic.hpp"
#include "net/settings/port_settings.hpp"

namespace sumbox {

struct DpdkModule {
  static constexpr const char* kFile = "libsumbox_dpdk.so";
  static constexpr const char* kSymbol = "sumbox_dpdk_module";

  const char* version;
  // A NIC is opened when it is first asked for, and stays until the process ends.
  ListedNics (*open)(std::span<const PortSettings> wanted);
};

}  // namespace sumbox
