#include "protocol/wire.hpp"

#include <cstring>

#include "protocol/digest.hpp"

namespace sumbox {
namespace {

// UDP's own checksum is weak, optional, and left unfinished by virtual NICs. This one is end to
// end.
uint32_t checksum_of(Header header, uint64_t payload_digest) {
  header.checksum = 0;
  return static_cast<uint32_t>(digest_of(std::as_bytes(std::span(&header, 1)), payload_digest));
}

}  // namespace

Payload::Payload(Buffer buffer) : bytes(std::move(buffer)), digest(digest_of(bytes.bytes())) {}

Outgoing seal(Header header, const Peer& to, const Payload& payload) {
  header.checksum = checksum_of(header, payload.digest);
  Outgoing datagram{.to = to, .lane = header.lane, .payload = payload.bytes.share()};
  std::memcpy(datagram.header.data(), &header, kHeaderBytes);
  return datagram;
}

Verdict unseal(std::span<const std::byte> datagram, Header& header) {
  if (datagram.size() < kHeaderBytes) return Verdict::too_short;
  std::memcpy(static_cast<void*>(&header), datagram.data(), kHeaderBytes);
  if (header.version != kProtocolVersion) return Verdict::bad_version;
  const uint32_t expected = checksum_of(header, digest_of(datagram.subspan(kHeaderBytes)));
  return header.checksum == expected ? Verdict::accepted : Verdict::bad_checksum;
}

bool is_all_zero(std::span<const std::byte> bytes) {
  // Each byte equals the next, and memcmp stops at the first that does not.
  return bytes.empty() || (bytes[0] == std::byte{0} &&
                           std::memcmp(bytes.data(), bytes.data() + 1, bytes.size() - 1) == 0);
}

}  // namespace sumbox
