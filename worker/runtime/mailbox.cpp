#include "worker/runtime/mailbox.hpp"

#include <fmt/core.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <cerrno>
#include <cstring>
#include <vector>

#include "net/host/shortage.hpp"
#include "worker/runtime/error.hpp"

namespace sumbox {
namespace {

using FilePair = std::array<int, 2>;

sockaddr_un abstract_address(const Nonce& name) {
  sockaddr_un address{.sun_family = AF_UNIX};
  fmt::format_to(address.sun_path + 1, "sumbox-{:016x}{:016x}", name[0], name[1]);
  return address;
}

// A datagram that holds a password, with room for its sender's credentials and two files.
struct Letter {
  Nonce password{};
  iovec body{&password, sizeof password};
  alignas(cmsghdr) char enclosed[CMSG_SPACE(sizeof(ucred)) + CMSG_SPACE(sizeof(FilePair))] = {};
  msghdr header{.msg_iov = &body,
                .msg_iovlen = 1,
                .msg_control = enclosed,
                .msg_controllen = sizeof enclosed};
};

}  // namespace

Nonce fresh_nonce() {
  Nonce nonce{};
  if (getentropy(&nonce, sizeof nonce) != 0) throw_system_error("get random numbers");
  return nonce;
}

Mailbox::Mailbox() : socket_(socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0)) {
  const int on = 1;
  const sockaddr_un own = abstract_address(address_.name);
  if (!socket_ || setsockopt(socket_.get(), SOL_SOCKET, SO_PASSCRED, &on, sizeof on) != 0 ||
      bind(socket_.get(), reinterpret_cast<const sockaddr*>(&own), sizeof own) != 0) {
    throw_system_error("make a Unix socket");
  }
}

void Mailbox::send(const MailboxAddress& to, const Files& files) const {
  sockaddr_un recipient = abstract_address(to.name);
  const FilePair pair{files.memory.get(), files.doorbell.get()};
  Letter letter{to.password};
  letter.header.msg_name = &recipient;
  letter.header.msg_namelen = sizeof recipient;
  letter.header.msg_controllen = CMSG_SPACE(sizeof pair);
  cmsghdr* const rights = CMSG_FIRSTHDR(&letter.header);
  rights->cmsg_len = CMSG_LEN(sizeof pair);
  rights->cmsg_level = SOL_SOCKET;
  rights->cmsg_type = SCM_RIGHTS;
  std::memcpy(CMSG_DATA(rights), &pair, sizeof pair);
  if (sendmsg(socket_.get(), &letter.header, MSG_NOSIGNAL) < 0) {
    throw_system_error("pass shared memory to a rank on this server");
  }
}

Mailbox::Files Mailbox::take() const {
  for (;;) {
    Letter letter;
    if (recvmsg(socket_.get(), &letter.header, MSG_CMSG_CLOEXEC) < 0) {
      throw WorkerError(Status::system, "no shared memory came from this server's first rank");
    }
    bool is_own_user = false;
    std::vector<Descriptor> files;
    for (cmsghdr* part = CMSG_FIRSTHDR(&letter.header); part != nullptr;
         part = CMSG_NXTHDR(&letter.header, part)) {
      if (part->cmsg_type == SCM_CREDENTIALS) {
        ucred sender{};
        std::memcpy(&sender, CMSG_DATA(part), sizeof sender);
        is_own_user = sender.uid == getuid();
      } else if (part->cmsg_type == SCM_RIGHTS) {
        std::vector<int> numbers((part->cmsg_len - CMSG_LEN(0)) / sizeof(int));
        std::memcpy(numbers.data(), CMSG_DATA(part), numbers.size() * sizeof(int));
        for (const int number : numbers) files.emplace_back(number);
      }
    }
    if (!is_own_user || letter.password != address_.password) continue;
    if (files.size() == 2) return {std::move(files[0]), std::move(files[1])};
    // The kernel drops the files that this process has no descriptors for.
    if ((letter.header.msg_flags & MSG_CTRUNC) != 0) {
      throw WorkerError(Status::system,
                        "cannot take this server's shared memory: " + explain_errno(EMFILE));
    }
  }
}

}  // namespace sumbox
