#pragma once

#include <array>
#include <vector>

#include "memif_client.hpp"
#include "net/ethernet/headers.hpp"
#include "protocol/wire.hpp"
#include "ramp.hpp"

namespace sumbox::generator {

// All ranks' packets, over one memif. Each frame of the ring has one payload for good, so its
// digest is worked out once, and a contribution costs only its headers.
class Cable {
 public:
  // Ethernet, IP and UDP, for a contribution.
  using Envelope = std::array<std::byte, ethernet::kUdpPayloadOffset>;

  // With `rewrites`, the payload is stored again for each packet, as any real sender must. The
  // receiver then finds it in this core's cache, and not clean in a shared one.
  Cable(const std::string& socket_path, uint32_t chunk_bytes, bool rewrites);

  uint32_t chunk_bytes() const { return chunk_bytes_; }
  static Ipv4 address_of(uint16_t rank);
  static Envelope envelope(uint16_t rank, Endpoint port, size_t payload_bytes);

  bool has_room() const { return memif_.has_room(); }
  bool is_drained() const { return memif_.is_drained(); }
  // Both need room. The first says which payload went.
  Ramp contribute(const Envelope& envelope, const Header& header);
  void send_alone(Endpoint port, const Header& header);
  void flush() { memif_.flush(); }
  uint64_t packets_taken() const { return memif_.frames_taken(); }

  // Calls `take` with each packet's header and payload, and says whether any frame had come.
  template <class Take>
  bool receive(Take take) {
    return memif_.receive([&](std::span<const std::byte> frame) {
      if (Header header; open(frame, header)) take(header, frame.subspan(kPayloadOffset));
    });
  }

 private:
  static constexpr size_t kPayloadOffset = sizeof(Envelope) + kHeaderBytes;

  std::span<std::byte> payload_of(uint16_t frame);
  void queue(const Envelope& envelope, const Header& header, const Payload& payload, size_t bytes);
  // False for the port's ARP and IGMP. Throws for a bad checksum.
  static bool open(std::span<const std::byte> frame, Header& header);

  MemifClient memif_;
  uint32_t chunk_bytes_;
  bool rewrites_;
  std::vector<Payload> digests_;  // by frame, without their bytes
};

}  // namespace sumbox::generator
