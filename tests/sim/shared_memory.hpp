#pragma once

#include <functional>
#include <map>
#include <memory>
#include <vector>

#include "worker/core/io/io.hpp"

namespace sumbox::sim {

struct SharedMemory {
  std::vector<std::byte> bytes;
  std::vector<std::function<void()>> listeners;  // to its doorbell
};

// What has been sent to each rank, by the name of its mailbox.
using Mailboxes = std::map<Nonce, std::shared_ptr<SharedMemory>>;

}  // namespace sumbox::sim
