#pragma once

#include <map>
#include <optional>
#include <string>

#include "control/config.hpp"
#include "protocol/plan.hpp"

namespace sumbox {

// Shares out the box's packet memory, and keeps each tenant within its limits. A group reserves
// the most that it can ever hold, so that no group can run another out of buffers.
class Admission {
 public:
  // What one group has been given.
  struct Grant {
    const Tenant* tenant = nullptr;
    uint32_t ranks = 0;
    uint32_t window = Shape::kMinWindow;

    uint64_t buffers() const { return buffers_for(ranks, window); }
  };

  Admission(uint64_t buffers, size_t buffer_bytes)
      : buffers_(buffers), buffer_bytes_(buffer_bytes) {}

  // Reserves a connection for every rank, and the smallest window; or says which limit that breaks.
  std::optional<std::string> admit(const Grant& grant);
  // Widens the window as far as is useful and fair, now that the chunk size is known.
  void widen(Grant& grant, uint32_t chunk_bytes);
  // The tenant's account is cleared when its group ends, and the box's when the lanes let go.
  void release_tenant(const Grant& grant);
  void release_memory(const Grant& grant);

  uint64_t bytes_of(uint64_t buffers) const { return buffers * buffer_bytes_; }
  uint64_t total_bytes() const { return bytes_of(buffers_); }
  uint64_t reserved_bytes() const { return bytes_of(box_.buffers); }

 private:
  struct Account {
    uint64_t groups = 0;
    uint64_t connections = 0;
    uint64_t buffers = 0;

    void add(const Grant& grant);
    void remove(const Grant& grant);
  };

  uint64_t buffers_;
  size_t buffer_bytes_;
  Account box_;
  std::map<const Tenant*, Account> tenants_;
};

}  // namespace sumbox
