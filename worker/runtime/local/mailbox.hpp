#pragma once

#include <array>
#include <cstdint>

#include "worker/runtime/local/shared_ring.hpp"

namespace sumbox {

using Nonce = std::array<uint64_t, 2>;

Nonce fresh_nonce();

// Passes a ring's files between the processes of one network namespace. It is a Unix socket with
// an abstract name, which leaves no file behind. Neither sending nor taking blocks.
class Mailbox {
 public:
  // Any local process can see the name, but only the group's ranks learn the password.
  struct Address {
    Nonce name;
    Nonce password;
  };

  Mailbox();

  const Address& address() const { return address_; }

  void send(const Address& to, const SharedRing::Files& files) const;
  // Takes what has come with the password from a process of this user, and drops all else.
  SharedRing::Files take() const;

 private:
  Address address_{fresh_nonce(), fresh_nonce()};
  Descriptor socket_;
};

}  // namespace sumbox
