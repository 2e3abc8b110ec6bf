#include "protocol/wire.hpp"

#include <cstring>

namespace sumbox {

Verdict read_header(std::span<const std::byte> datagram, Header& header) {
  if (datagram.size() < kHeaderBytes) return Verdict::too_short;
  std::memcpy(static_cast<void*>(&header), datagram.data(), kHeaderBytes);
  return header.version == kProtocolVersion ? Verdict::accepted : Verdict::bad_version;
}

bool is_all_zero(std::span<const std::byte> bytes) {
  // Each byte equals the next, and memcmp stops at the first that does not.
  return bytes.empty() || (bytes[0] == std::byte{0} &&
                           std::memcmp(bytes.data(), bytes.data() + 1, bytes.size() - 1) == 0);
}

}  // namespace sumbox
