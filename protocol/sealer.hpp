// Keeps results private, and every packet of a session from being forged. docs/protocol.md gives
// the construction, and docs/tenants.md what it is meant to stop.
#pragma once

#include "protocol/aes_gcm.hpp"
#include "protocol/auth.hpp"
#include "protocol/wire.hpp"

namespace sumbox {

// A payload with its tag, which is worked out once however many copies are sent.
struct Payload {
  Buffer bytes;
  AesGcm::Tag tag{};  // zero for an empty payload

  Payload share() const { return {bytes.share(), tag}; }
};

// A tag never travels. A packet carries only `check`, a keyed hash of its header and its payload's
// tag, so a repair gets a new header with no second encryption.
class Sealer {
 public:
  enum class Side : uint8_t { rank, box };

  Sealer(const SessionKey& key, Side side);

  // For a result, in place. The sequence number is the nonce, so only once for each.
  Payload encrypt(Buffer bytes, uint64_t sequence, const Chunk& chunk) const;
  // For any other payload, which stays readable.
  Payload authenticate(Buffer bytes) const;
  AesGcm::Tag tag_of(std::span<const std::byte> readable) const;

  Outgoing seal(Header header, const Peer& to, const Payload& payload = {}) const;
  // The same in two steps, for a readable payload, so that any thread can take the second.
  static Outgoing unsealed(const Header& header, const Peer& to, Buffer payload);
  void seal(Outgoing& datagram) const;
  // Whether the other side sealed it. A result is decrypted in place, and is garbage if not.
  bool open(const Header& header, std::span<std::byte> payload) const;

 private:
  AesGcm cipher_;
  Secret sending_;
  Secret receiving_;
  Side side_;
};

}  // namespace sumbox
