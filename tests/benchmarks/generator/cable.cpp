#include "cable.hpp"

#include <cstring>

#include "net/ethernet/build.hpp"

namespace sumbox::generator {

Cable::Cable(const std::string& socket_path, uint32_t chunk_bytes, bool rewrites)
    : memif_(socket_path), chunk_bytes_(chunk_bytes), rewrites_(rewrites) {
  for (uint16_t frame = 0; frame < MemifClient::kFrames; ++frame) {
    Ramp::numbered(frame).write_to(payload_of(frame));
  }
}

std::vector<AesGcm::Tag> Cable::tags_of_frames(const Sealer& sealer) {
  std::vector<AesGcm::Tag> tags(MemifClient::kFrames);
  for (uint16_t frame = 0; frame < MemifClient::kFrames; ++frame)
    tags[frame] = sealer.tag_of(payload_of(frame));
  return tags;
}

Ipv4 Cable::address_of(uint16_t rank) { return {0xc6120100U + rank}; }  // from 198.18.1.0 on

Cable::Envelope Cable::envelope(uint16_t rank, Endpoint port, size_t payload_bytes) {
  const auto mac_of = [](Ipv4 address) {  // as a memif port makes its own
    const auto byte = [&](int shift) { return static_cast<uint8_t>(address.value >> shift); };
    return Mac{2, 0, byte(24), byte(16), byte(8), byte(0)};
  };
  const Ipv4 address = address_of(rank);
  Envelope envelope;
  ethernet::build_udp_headers({.mac = mac_of(address), .subnet = {address}, .udp_port = port.port},
                              {port, mac_of(port.address)}, 0, kHeaderBytes + payload_bytes,
                              envelope);
  return envelope;
}

Ramp Cable::contribute(const Envelope& envelope, const Header& header, const Sealer& sealer,
                       std::span<const AesGcm::Tag> tags) {
  const uint16_t frame = memif_.next_frame();
  const Ramp ramp = Ramp::numbered(frame);
  if (rewrites_) ramp.write_to(payload_of(frame));
  queue(envelope, sealer.seal(header, {}, {{}, tags[frame]}), chunk_bytes_);
  return ramp;
}

void Cable::send_alone(Endpoint port, const Header& header, const Sealer& sealer) {
  queue(envelope(header.rank, port, 0), sealer.seal(header, {}), 0);
}

std::span<std::byte> Cable::payload_of(uint16_t frame) {
  return memif_.frame(frame).subspan(kPayloadOffset, chunk_bytes_);
}

void Cable::queue(const Envelope& envelope, const Outgoing& sealed, size_t bytes) {
  std::byte* frame = memif_.frame(memif_.next_frame()).data();
  std::memcpy(frame, envelope.data(), envelope.size());
  std::memcpy(frame + envelope.size(), sealed.header.data(), kHeaderBytes);
  memif_.queue(kPayloadOffset + bytes);
}

}  // namespace sumbox::generator
