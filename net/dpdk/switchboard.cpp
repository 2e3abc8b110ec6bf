#include "net/dpdk/switchboard.hpp"

#include <sys/eventfd.h>

#include <algorithm>

#include "base/setup_error.hpp"
#include "net/host/socket.hpp"

namespace sumbox::dpdk {

Switchboard::Mailbox::Mailbox(Switchboard& board, Endpoint endpoint)
    : board_(board), flag_(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) {
  if (!flag_) throw SetupError("cannot open a channel (" + errno_text() + "): raise `ulimit -n`");
  entry_ = board.mailboxes_.emplace(endpoint, this);
}

Switchboard::Mailbox::~Mailbox() {
  board_.waiting_ -= letters_.size();
  board_.mailboxes_.erase(entry_);
}

size_t Switchboard::Mailbox::take(std::span<Incoming> burst) {
  const size_t count = std::min(burst.size(), letters_.size());
  for (Incoming& datagram : burst.first(count)) {
    datagram = std::move(letters_.front().datagram);
    latest_arrival_ = letters_.front().arrived;
    letters_.pop_front();
  }
  board_.waiting_ -= count;
  show_flag(!letters_.empty());
  return count;
}

void Switchboard::Mailbox::show_flag(bool raised) {
  if (std::exchange(flag_is_raised_, raised) == raised) return;
  eventfd_t count = 1;
  raised ? eventfd_write(flag_.get(), count) : eventfd_read(flag_.get(), &count);
}

void Switchboard::deliver(Endpoint to, Incoming datagram, Time now, const Mailbox* reader) {
  for (auto [entry, end] = mailboxes_.equal_range(to); entry != end; ++entry) {
    Mailbox& mailbox = *entry->second;
    if (waiting_ == kMostWaiting) make_room();
    // A rank decrypts a result in place, so ranks cannot share one buffer.
    Buffer bytes = std::next(entry) == end ? std::move(datagram.bytes) : copy_of(datagram.bytes);
    if (!bytes) continue;
    mailbox.letters_.push_back({{datagram.from, std::move(bytes)}, now});
    ++waiting_;
    if (&mailbox != reader) mailbox.show_flag(true);
  }
}

// Empty if the pool has no buffer for it.
Buffer Switchboard::copy_of(const Buffer& bytes) {
  Buffer copy = pool_.allocate();
  if (!copy || copy.size() < bytes.size()) return {};
  copy.truncate(bytes.size());
  std::ranges::copy(bytes.bytes(), copy.data());
  return copy;
}

void Switchboard::make_room() {
  const auto waiting_in = [](const auto& entry) { return entry.second->letters_.size(); };
  std::ranges::max_element(mailboxes_, {}, waiting_in)->second->letters_.pop_front();
  --waiting_;
}

}  // namespace sumbox::dpdk
