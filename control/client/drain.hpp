#pragma once

#include "control/client/client.hpp"

namespace sumbox {

struct Drained {
  std::vector<Reply> replies;  // to `drain`, each with the jobs that stay
  bool has_jobs = false;
};

// A box only says that it drains, and its jobs leave by themselves. This waits for them.
Drained drain(const AdminClients& boxes, Duration wait, Duration timeout);

}  // namespace sumbox
