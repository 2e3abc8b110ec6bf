// Reaches a box on another machine through `sumboxctl relay` there, which ssh starts. So the login
// and the socket's permissions decide who may, and the box opens no port for it.
#pragma once

#include "control/client/client.hpp"

namespace sumbox {

// `host` is HOST or HOST:/SOCKET, or else this throws a UsageError. `ssh` is a shell command, which
// gets the host and the words to run there.
std::shared_ptr<AdminClient> relay_client(const std::string& host, const std::string& ssh);

// The far end: passes each request on standard input to the box, and prints its reply.
void serve_relay(AdminClient& box, Duration timeout, void (*print)(std::string_view));

}  // namespace sumbox
