#include "memif_client.hpp"

#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/un.h>

#include <array>
#include <bit>
#include <cstring>

#include "base/setup_error.hpp"
#include "base/text.hpp"
#include "net/host/socket.hpp"

namespace sumbox::generator {
namespace {

constexpr uint32_t kRingCookie = 0x3e31f20;
constexpr uint16_t kNoInterrupts = 1;

// A control message is 128 bytes, of which the first two are its type.
using RawMessage = std::array<uint16_t, 64>;
enum MessageType : uint16_t { ack = 1, hello, init, add_region, add_ring, open_link, link_opened };

struct [[gnu::packed]] Init {
  MessageType type = init;
  uint16_t version = 2 << 8;
};
struct [[gnu::packed]] AddRegion {
  MessageType type = add_region;
  uint16_t index = 0;
  uint64_t bytes = 0;
};
struct [[gnu::packed]] AddRing {
  MessageType type = add_ring;
  uint16_t is_to_server = 0, index = 0, region = 0;
  uint32_t offset = 0;
  uint8_t log2_frames = std::countr_zero(MemifClient::kFrames);
};

void await(const Descriptor& socket, MessageType type) {
  RawMessage message{};
  if (recv(socket.get(), &message, sizeof message, 0) != sizeof message || message[0] != type) {
    throw SetupError("the memif server refused: check that it has no other client");
  }
}

template <class Fields>
void tell(const Descriptor& socket, const Fields& fields, const Descriptor& passed = {}) {
  RawMessage message{};
  std::memcpy(message.data(), &fields, sizeof fields);
  iovec piece{&message, sizeof message};
  msghdr header{.msg_iov = &piece, .msg_iovlen = 1};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int))> control{};
  if (passed) {
    header.msg_control = control.data();
    header.msg_controllen = control.size();
    cmsghdr* rights = CMSG_FIRSTHDR(&header);
    rights->cmsg_len = CMSG_LEN(sizeof(int));
    rights->cmsg_level = SOL_SOCKET;
    rights->cmsg_type = SCM_RIGHTS;
    const int number = passed.get();
    std::memcpy(CMSG_DATA(rights), &number, sizeof number);
  }
  sendmsg(socket.get(), &header, MSG_NOSIGNAL);  // a failure shows as no answer
}

}  // namespace

MemifClient::MemifClient(const std::string& socket_path)
    : socket_(socket(AF_UNIX, SOCK_SEQPACKET, 0)) {
  sockaddr_un address{.sun_family = AF_UNIX};
  socket_path.copy(address.sun_path, sizeof address.sun_path - 1);
  set_option(socket_.get(), SOL_SOCKET, SO_RCVTIMEO, timeval{.tv_sec = 10});
  if (connect(socket_.get(), reinterpret_cast<sockaddr*>(&address), sizeof address) != 0) {
    throw SetupError("no memif server listens at " + printable(socket_path) + ": start it first");
  }

  const Descriptor memory(memfd_create("generator", 0));
  void* mapped = ftruncate(memory.get(), sizeof(Shared)) != 0
                     ? MAP_FAILED
                     : mmap(nullptr, sizeof(Shared), PROT_READ | PROT_WRITE,
                            MAP_SHARED | MAP_POPULATE, memory.get(), 0);
  if (mapped == MAP_FAILED) throw SetupError("no memory for the memif's rings: " + errno_text());
  shared_.reset(static_cast<Shared*>(mapped));

  shared_->out.cookie = shared_->in.cookie = kRingCookie;
  shared_->in.flags = kNoInterrupts;
  for (uint32_t i = 0; i < kFrames; ++i) {
    shared_->out.descriptors[i].offset = offsetof(Shared, frames_out) + size_t{i} * kFrameBytes;
    shared_->in.descriptors[i].offset = offsetof(Shared, frames_in) + size_t{i} * kFrameBytes;
    shared_->in.descriptors[i].length = kFrameBytes;
  }
  shake_hands(memory);
  shared_->in.head = kFrames;  // only now, since the server clears the rings as it connects
}

void MemifClient::shake_hands(const Descriptor& memory) const {
  await(socket_, hello);
  tell(socket_, Init{});
  await(socket_, ack);
  tell(socket_, AddRegion{.bytes = sizeof(Shared)}, memory);
  await(socket_, ack);
  for (const AddRing& ring : {AddRing{.is_to_server = 1, .offset = offsetof(Shared, out)},
                              AddRing{.offset = offsetof(Shared, in)}}) {
    tell(socket_, ring, Descriptor(eventfd(0, EFD_NONBLOCK)));
    await(socket_, ack);
  }
  tell(socket_, open_link);
  await(socket_, link_opened);
}

void MemifClient::flush() {
  Ring& ring = shared_->out;
  // A store of the same value would still take the cache line from the server.
  if (ring.head.load(std::memory_order_relaxed) != static_cast<uint16_t>(queued_)) {
    ring.head.store(queued_, std::memory_order_release);
  }
  taken_ += static_cast<uint16_t>(ring.tail.load(std::memory_order_acquire) - taken_);
}

void MemifClient::Unmap::operator()(Shared* shared) const { munmap(shared, sizeof(Shared)); }

}  // namespace sumbox::generator
