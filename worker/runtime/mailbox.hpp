#pragma once

#include "net/host/descriptor.hpp"
#include "worker/core/io/io.hpp"

namespace sumbox {

Nonce fresh_nonce();

// Passes shared memory between the processes of one network namespace. It is a Unix socket with an
// abstract name, which leaves no file behind. Neither sending nor taking blocks.
class Mailbox {
 public:
  struct Files {
    Descriptor memory;
    Descriptor doorbell;
  };

  Mailbox();

  const MailboxAddress& address() const { return address_; }

  void send(const MailboxAddress& to, const Files& files) const;
  // Takes what has come with the password from a process of this user, and drops all else.
  Files take() const;

 private:
  MailboxAddress address_{fresh_nonce(), fresh_nonce()};
  Descriptor socket_;
};

}  // namespace sumbox
