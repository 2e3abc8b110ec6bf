// How sumboxctl reaches the boxes that it is given.
#pragma once

#include <functional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include "base/units.hpp"

namespace sumbox {

// A mistake on the command line, for which sumboxctl exits with 2.
struct UsageError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// The way to one box's admin API.
struct AdminClient {
  std::string name;  // as the operator gave it
  // Sends one request and returns the line that the box answers, all within `timeout`. Throws a
  // SetupError, which leaves the name out.
  std::function<std::string(std::string_view request, Duration timeout)> ask;
};

using AdminClients = std::vector<AdminClient>;

AdminClient socket_client(const std::string& path);

// Reaches a box on another machine through `sumboxctl relay` there, which ssh starts. So the login
// and the socket's permissions decide who may, and the box opens no port for it. `host` is HOST or
// HOST:/SOCKET, or else this throws a UsageError. `ssh` is a shell command, which gets the host and
// the words to run there.
AdminClient relay_client(const std::string& host, const std::string& ssh);
// The far end: passes each request on standard input to the box, and prints its reply.
void serve_relay(const AdminClient& box, Duration timeout, void (*print)(std::string_view));

struct Reply {
  std::string box;
  std::string line;
  std::string why_silent;  // empty if the box answered
};

// Talks to all the boxes at once, each on a thread. `talk` returns a reply, or throws a SetupError.
std::vector<Reply> talk_to_each(const AdminClients& boxes,
                                const std::function<std::string(const AdminClient&)>& talk);

}  // namespace sumbox
