#pragma once

#include <memory>

#include "base/port_settings.hpp"
#include "net/port.hpp"

namespace sumbox {

// The `socket` driver: a UdpQueue for each lane, on consecutive UDP ports.
std::unique_ptr<Port> open_socket_port(const PortSettings& settings, size_t lanes,
                                       BufferPool& pool);

}  // namespace sumbox
