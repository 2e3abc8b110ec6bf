#include "net/dpdk/demux.hpp"

#include <sys/eventfd.h>

#include <algorithm>

#include "base/setup_error.hpp"
#include "net/host/socket.hpp"

namespace sumbox::dpdk {

Demux::Inbox::Inbox(Demux& demux, Endpoint endpoint)
    : demux_(demux), event_(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) {
  if (!event_) throw SetupError("cannot open a channel (" + errno_text() + "): raise `ulimit -n`");
  entry_ = demux.inboxes_.emplace(endpoint, this);
}

Demux::Inbox::~Inbox() {
  demux_.waiting_ -= arrivals_.size();
  demux_.inboxes_.erase(entry_);
}

size_t Demux::Inbox::take(std::span<Incoming> burst) {
  const size_t count = std::min(burst.size(), arrivals_.size());
  for (Incoming& datagram : burst.first(count)) {
    datagram = std::move(arrivals_.front().datagram);
    latest_arrival_ = arrivals_.front().arrived;
    arrivals_.pop_front();
  }
  demux_.waiting_ -= count;
  set_readable(!arrivals_.empty());
  return count;
}

void Demux::Inbox::set_readable(bool readable) {
  if (std::exchange(is_readable_, readable) == readable) return;
  eventfd_t count = 1;
  readable ? eventfd_write(event_.get(), count) : eventfd_read(event_.get(), &count);
}

void Demux::deliver(Endpoint to, Incoming datagram, Time now, const Inbox* reader) {
  for (auto [entry, end] = inboxes_.equal_range(to); entry != end; ++entry) {
    Inbox& inbox = *entry->second;
    if (waiting_ == kMostWaiting) make_room();
    // A rank decrypts a result in place, so ranks cannot share one buffer.
    Buffer bytes = std::next(entry) == end ? std::move(datagram.bytes) : copy_of(datagram.bytes);
    if (!bytes) continue;
    inbox.arrivals_.push_back({{datagram.from, std::move(bytes)}, now});
    ++waiting_;
    if (&inbox != reader) inbox.set_readable(true);
  }
}

// Empty if the pool has no buffer for it.
Buffer Demux::copy_of(const Buffer& bytes) {
  Buffer copy = pool_.allocate();
  if (!copy || copy.size() < bytes.size()) return {};
  copy.truncate(bytes.size());
  std::ranges::copy(bytes.bytes(), copy.data());
  return copy;
}

void Demux::make_room() {
  const auto waiting_in = [](const auto& entry) { return entry.second->arrivals_.size(); };
  std::ranges::max_element(inboxes_, {}, waiting_in)->second->arrivals_.pop_front();
  --waiting_;
}

}  // namespace sumbox::dpdk
