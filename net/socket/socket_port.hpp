#pragma once

#include <memory>

#include "net/port.hpp"
#include "net/settings/port_settings.hpp"

namespace sumbox {

// The `socket` driver: a UdpQueue for each lane, on consecutive UDP ports.
std::unique_ptr<Port> open_socket_port(const PortSettings& settings, size_t lanes,
                                       BufferPool& pool);

}  // namespace sumbox
