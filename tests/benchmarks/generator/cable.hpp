#pragma once

#include <array>
#include <vector>

#include "memif_client.hpp"
#include "net/ethernet/headers.hpp"
#include "protocol/sealer.hpp"
#include "ramp.hpp"

namespace sumbox::generator {

// All ranks' packets, over one memif. Each frame of the ring has one payload for good, so its
// tag is worked out once for each group, and a contribution costs only its headers.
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
  std::vector<AesGcm::Tag> tags_of_frames(const Sealer& sealer);
  // Both need room. The first says which payload went.
  Ramp contribute(const Envelope& envelope, const Header& header, const Sealer& sealer,
                  std::span<const AesGcm::Tag> tags);
  void send_alone(Endpoint port, const Header& header, const Sealer& sealer);
  void flush() { memif_.flush(); }
  uint64_t packets_taken() const { return memif_.frames_taken(); }

  // Calls `take` with each packet's header and sealed payload, and says whether any frame had come.
  template <class Take>
  bool receive(Take take) {
    return memif_.receive([&](std::span<const std::byte> frame) {
      Header header;
      if (frame.size() < kPayloadOffset) return;  // the port's ARP and IGMP
      read_header(frame.subspan(sizeof(Envelope)), header);
      received_.assign(frame.begin() + kPayloadOffset, frame.end());
      take(header, std::span(received_));
    });
  }

 private:
  static constexpr size_t kPayloadOffset = sizeof(Envelope) + kHeaderBytes;

  std::span<std::byte> payload_of(uint16_t frame);
  void queue(const Envelope& envelope, const Outgoing& sealed, size_t bytes);

  MemifClient memif_;
  uint32_t chunk_bytes_;
  bool rewrites_;
  std::vector<std::byte> received_;
};

}  // namespace sumbox::generator
