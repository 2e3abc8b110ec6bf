// The NICs that SUMBOX_DPDK names, which an optional module drives.
#pragma once

#include <string_view>

#include "worker/runtime/dpdk_module.hpp"

namespace sumbox {

// One of the list's entries, such as "pci:0000:3b:00.0 address=198.18.0.1/24 mtu=9000". Throws a
// SetupError.
PortSettings parse_dpdk_nic(std::string_view entry);

// `list` is entries with commas between. Throws a SetupError if the module cannot be loaded.
ListedNics open_dpdk_nics(std::string_view list);

}  // namespace sumbox
