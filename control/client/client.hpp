// How sumboxctl reaches the boxes that it is given.
#pragma once

#include <functional>
#include <memory>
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
class AdminClient {
 public:
  explicit AdminClient(std::string name) : name_(std::move(name)) {}
  virtual ~AdminClient() = default;

  const std::string& name() const { return name_; }  // as the operator gave it
  // Sends one request and returns the line that the box answers, all within `timeout`. Throws a
  // SetupError, which leaves the name out.
  virtual std::string ask(std::string_view request, Duration timeout) = 0;

 private:
  std::string name_;
};

using AdminClients = std::vector<std::shared_ptr<AdminClient>>;

std::shared_ptr<AdminClient> socket_client(std::string path);

struct Reply {
  std::string box;
  std::string line;
  std::string why_silent;  // empty if the box answered
};

// Talks to all the boxes at once, each on a thread. `talk` returns a reply, or throws a SetupError.
std::vector<Reply> talk_to_each(const AdminClients& boxes,
                                const std::function<std::string(AdminClient&)>& talk);

}  // namespace sumbox
