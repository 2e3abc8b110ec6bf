#pragma once

#include <map>
#include <optional>
#include <string>

#include "control/config/config.hpp"
#include "dataplane/plan.hpp"

namespace sumbox {

// A reload may have set a limit below what is in use.
inline uint64_t left_of(uint64_t limit, uint64_t used) { return limit - std::min(used, limit); }

// Keeps the box and each tenant within their limits. A group reserves the most that it can hold
// with the least window, so it can always go on. What no group has reserved is for Lending.
class Admission {
 public:
  // What one group has been given.
  struct Grant {
    const Tenant* tenant = nullptr;
    uint32_t ranks = 0;
  };

  Admission(uint64_t buffers, size_t buffer_bytes, uint32_t lanes)
      : buffers_(buffers), buffer_bytes_(buffer_bytes), lanes_(lanes) {}

  // Reserves a connection for every rank, and the least window; or says which limit that breaks.
  // `is_shared` says that the box has other tenants.
  std::optional<std::string> admit(const Grant& grant, bool is_shared = false);
  // The tenant's account is cleared when its group ends, and the box's when the lanes let go.
  void release_tenant(const Grant& grant);
  void release_memory(const Grant& grant);

  // These are all in buffers.
  uint64_t total() const { return buffers_; }
  uint64_t reserved() const { return box_.buffers; }
  uint64_t reservation(const Grant& grant) const {
    return buffers_for(grant.ranks, Shape::kMinWindow, lanes_);
  }
  // What the group must borrow to have that window.
  uint64_t loan_for(const Grant& grant, uint32_t window) const {
    return buffers_for(grant.ranks, window, lanes_) - reservation(grant);
  }
  uint64_t lendable() const;
  uint64_t lendable_to(const Tenant& tenant) const;  // under its max_memory

  // The widest that is of use to the group, and that it could borrow with the box to itself.
  uint32_t widest_window(const Grant& grant, uint32_t chunk_bytes) const;

  uint64_t bytes_of(uint64_t buffers) const { return buffers * buffer_bytes_; }

 private:
  struct Account {
    uint64_t groups = 0;
    uint64_t connections = 0;
    uint64_t buffers = 0;
  };

  void add(Account& account, const Grant& grant) const;
  void remove(Account& account, const Grant& grant) const;
  // An eighth is never lent, so that a new group seldom has to wait for a loan to come back.
  uint64_t most_in_use() const { return buffers_ - buffers_ / 8; }

  uint64_t buffers_;
  size_t buffer_bytes_;
  uint32_t lanes_;
  Account box_;
  std::map<const Tenant*, Account> tenants_;
};

}  // namespace sumbox
