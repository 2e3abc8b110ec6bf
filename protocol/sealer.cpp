#include "protocol/sealer.hpp"

#include <cstring>

namespace sumbox {
namespace {

// Readable payloads all share one nonce, which is sound only because nobody sees their tags: GMAC
// is then a universal hash, and the check is a pseudorandom function of it.
constexpr AesGcm::Nonce kReadableNonce{};

AesGcm::Nonce nonce_of_result(uint64_t sequence) {
  return {1, static_cast<uint32_t>(sequence), static_cast<uint32_t>(sequence >> 32)};
}

std::span<const std::byte> bytes_of(const Chunk& chunk) {
  return std::as_bytes(std::span(&chunk, 1));
}

uint64_t check_of(const Secret& secret, Header header, const AesGcm::Tag& tag) {
  header.check = 0;
  std::array<uint64_t, (kHeaderBytes + sizeof tag) / sizeof(uint64_t)> words;
  std::memcpy(words.data(), &header, kHeaderBytes);
  std::ranges::copy(tag, words.end() - tag.size());
  return keyed_hash(secret, words);
}

}  // namespace

Sealer::Sealer(const SessionKey& key, Side side)
    : cipher_(key.cipher),
      sending_(side == Side::box ? key.from_box : key.from_rank),
      receiving_(side == Side::box ? key.from_rank : key.from_box),
      side_(side) {}

Payload Sealer::encrypt(Buffer bytes, uint64_t sequence, const Chunk& chunk) const {
  if (bytes.size() == 0) return {};
  const AesGcm::Tag tag =
      cipher_.encrypt(nonce_of_result(sequence), bytes_of(chunk), bytes.bytes());
  return {std::move(bytes), tag};
}

Payload Sealer::authenticate(Buffer bytes) const {
  const AesGcm::Tag tag = tag_of(bytes.bytes());
  return {std::move(bytes), tag};
}

AesGcm::Tag Sealer::tag_of(std::span<const std::byte> readable) const {
  return readable.empty() ? AesGcm::Tag{} : cipher_.encrypt(kReadableNonce, readable, {});
}

Outgoing Sealer::seal(Header header, const Peer& to, const Payload& payload) const {
  header.check = check_of(sending_, header, payload.tag);
  return unsealed(header, to, payload.bytes.share());
}

Outgoing Sealer::unsealed(const Header& header, const Peer& to, Buffer payload) {
  Outgoing datagram{.to = to, .source_index = header.lane, .payload = std::move(payload)};
  std::memcpy(datagram.header.data(), &header, kHeaderBytes);
  return datagram;
}

void Sealer::seal(Outgoing& datagram) const {
  const AesGcm::Tag tag = tag_of(datagram.payload.bytes());
  const uint64_t check = check_of(sending_, std::bit_cast<Header>(datagram.header), tag);
  std::memcpy(&datagram.header[offsetof(Header, check)], &check, sizeof check);
}

bool Sealer::open(const Header& header, std::span<std::byte> payload) const {
  const bool is_encrypted =
      side_ == Side::rank && header.type == PacketType::result && !payload.empty();
  const AesGcm::Tag tag = is_encrypted ? cipher_.decrypt(nonce_of_result(header.sequence),
                                                         bytes_of(header.chunk), payload)
                                       : tag_of(payload);
  return header.check == check_of(receiving_, header, tag);
}

}  // namespace sumbox
