#include "net/socket/udp_receiver.hpp"

#include <netinet/udp.h>

#include <algorithm>
#include <cstring>
#include <optional>

#include "net/host/socket.hpp"
#include "net/port.hpp"

namespace sumbox {
namespace {

template <class Value>
std::optional<Value> find_control(msghdr message, int level, int type) {
  for (cmsghdr* each = CMSG_FIRSTHDR(&message); each != nullptr;
       each = CMSG_NXTHDR(&message, each)) {
    if (each->cmsg_level != level || each->cmsg_type != type) continue;
    Value value{};
    std::memcpy(&value, CMSG_DATA(each), sizeof value);
    return value;
  }
  return std::nullopt;
}

// The size of each datagram in a message but the last, which may be shorter.
size_t datagram_bytes_of(const mmsghdr& message) {
  return find_control<int>(message.msg_hdr, SOL_UDP, UDP_GRO).value_or(message.msg_len);
}

}  // namespace

UdpReceiver::UdpReceiver(BufferPool& pool, size_t most_spares, QueueCounters& counters)
    : pool_(pool),
      most_spares_(most_spares),
      port_pool_(dynamic_cast<PortPool*>(&pool)),
      counters_(counters),
      layout_{pool.buffer_bytes(), 1},
      next_layout_(layout_) {}

size_t UdpReceiver::receive(int socket, std::span<Incoming> burst) {
  // Bounded, so that a flood of datagrams that are all dropped cannot hold the thread.
  constexpr int kMaxReads = 1024;
  size_t count = unpack(burst);
  for (int reads = 0; count == 0 && reads < kMaxReads && read(socket); ++reads) {
    count = unpack(burst);
  }
  report_spares(spare_count_);
  return count;
}

Time UdpReceiver::latest_arrival() const {
  if (arrived_ == 0) return kNever;
  const auto stamp =
      find_control<timespec>(headers_[arrived_ - 1].msg_hdr, SOL_SOCKET, SCM_TIMESTAMPNS);
  if (!stamp) return kNever;
  const Duration wall_clock = std::chrono::system_clock::now().time_since_epoch();
  return std::chrono::steady_clock::now() -
         (wall_clock - (stamp->tv_sec * 1s + stamp->tv_nsec * 1ns));
}

void UdpReceiver::release_memory() {
  if (next_message_ < arrived_) return;
  for (size_t i = 0; i < kSpareBuffers; ++i) take_spare(i);
  report_spares(0);
  to_post_ = kMessages;
  spill_.discard();
}

// Buffers are posted now and not when taken: the caller has since freed some that are still warm.
bool UdpReceiver::read(int socket) {
  if (layout_ != next_layout_) {
    layout_ = next_layout_;
    to_post_ = kMessages;
    for (size_t i = messages_at_once() * layout_.row; i < kSpareBuffers; ++i) take_spare(i);
  }
  // A run that is split between two bursts would travel on in two pieces.
  const size_t most_bytes = std::min(kReadBytes, Queue::kBurst * layout_.datagram_bytes);
  const size_t wanted = std::clamp<size_t>(most_bytes / message_bytes_, 1, messages_at_once());
  for (size_t i = 0; i < std::min(to_post_, messages_at_once()); ++i) post(i);

  const int arrived = recvmmsg(socket, headers_.data(), wanted, 0, nullptr);
  to_post_ = arrived_ = std::max(arrived, 0);
  next_message_ = 0;
  if (arrived > 0) message_bytes_ = std::max(headers_[0].msg_len, 1U);
  return arrived > 0;
}

void UdpReceiver::post(size_t message) {
  Message& posted = messages_[message];
  iovec* const row = &pieces_[message * (layout_.row + 1)];
  size_t pieces = 0;
  for (Buffer& spare : std::span(spares_).subspan(message * layout_.row, layout_.row)) {
    if (!spare) {
      spare = pool_.allocate();
      if (!spare) break;
      ++spare_count_;
    }
    row[pieces++] = {spare.data(), layout_.datagram_bytes};
  }
  row[pieces++] = {spill_.data() + message * kMaxMessageBytes, kMaxMessageBytes};
  headers_[message].msg_hdr = {.msg_name = &posted.from,
                               .msg_namelen = sizeof posted.from,
                               .msg_iov = row,
                               .msg_iovlen = pieces,
                               .msg_control = posted.control.data(),
                               .msg_controllen = posted.control.size()};
}

size_t UdpReceiver::unpack(std::span<Incoming> burst) {
  size_t count = 0;
  for (; next_message_ < arrived_; ++next_message_, next_datagram_ = 0) {
    const mmsghdr& message = headers_[next_message_];
    const Peer from{to_endpoint(messages_[next_message_].from)};
    const size_t step = datagram_bytes_of(message);
    const size_t datagrams = step == 0 ? 1 : (message.msg_len + step - 1) / step;
    const bool as_guessed =
        datagrams == 1 ? message.msg_len <= layout_.datagram_bytes : step == layout_.datagram_bytes;
    const size_t in_place = as_guessed ? message.msg_hdr.msg_iovlen - 1 : 0;
    learn(step, datagrams);

    for (; next_datagram_ < datagrams; ++next_datagram_) {
      if (count == burst.size()) return count;
      const size_t offset = next_datagram_ * step;
      const size_t size = std::min(step, message.msg_len - offset);
      Buffer bytes = next_datagram_ < in_place
                         ? take_spare(next_message_ * layout_.row + next_datagram_)
                         : copy_out(message.msg_hdr, offset, size);
      if (!bytes) continue;
      bytes.truncate(size);
      counters_.received(size);
      burst[count++] = {from, std::move(bytes)};
    }
  }
  return count;
}

void UdpReceiver::learn(size_t datagram_bytes, size_t datagrams) {
  // Runs of bare headers are cheap to copy, and say nothing of the size that data comes in.
  constexpr size_t kSmallestFullSize = 4 * kHeaderBytes;
  if (datagram_bytes < kSmallestFullSize || datagram_bytes > pool_.buffer_bytes()) return;
  if (datagrams == 1 && datagram_bytes <= next_layout_.datagram_bytes) return;
  const size_t row = datagram_bytes == next_layout_.datagram_bytes ? next_layout_.row : 1;
  next_layout_ = {datagram_bytes, std::clamp(datagrams, row, kMaxRow)};
}

Buffer UdpReceiver::copy_out(const msghdr& message, size_t offset, size_t size) {
  if (size > pool_.buffer_bytes() || (message.msg_flags & MSG_TRUNC) != 0) {
    counters_.dropped(Drop::oversized);
    return {};
  }
  Buffer copy = pool_.allocate();
  if (!copy) {
    counters_.dropped(Drop::no_buffer);
    return {};
  }
  const size_t first = std::min(offset / layout_.datagram_bytes, message.msg_iovlen - 1);
  offset -= first * layout_.datagram_bytes;
  size_t copied = 0;
  for (const iovec* piece = message.msg_iov + first; copied < size; ++piece, offset = 0) {
    const size_t length = std::min(piece->iov_len - offset, size - copied);
    std::memcpy(copy.data() + copied, static_cast<std::byte*>(piece->iov_base) + offset, length);
    copied += length;
  }
  return copy;
}

Buffer UdpReceiver::take_spare(size_t index) {
  if (spares_[index]) --spare_count_;
  return std::move(spares_[index]);
}

void UdpReceiver::report_spares(ptrdiff_t count) {
  if (port_pool_ == nullptr || count == reported_spares_) return;
  port_pool_->count_spares(count - reported_spares_);
  reported_spares_ = count;
}

}  // namespace sumbox
