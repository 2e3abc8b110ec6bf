#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "protocol/messages.hpp"

namespace sumbox {

using Secret = std::array<uint64_t, 2>;

// The box draws one for each group that forms on it, and tells only that group's ranks.
struct SessionKey {
  Secret cipher{};
  Secret from_rank{};  // one for each direction, so that no packet can be sent back to its sender
  Secret from_box{};

  bool operator==(const SessionKey&) const = default;
};

// These two show that the sender knows its tenant's token, without sending it: HMAC-SHA-256, in
// hex. `nonce` is the challenge's. A join's proof is good only for that rank in that group.
std::string prove_token(std::string_view token, std::string_view nonce, std::string_view tenant);
std::string prove_join(std::string_view token, std::string_view nonce, const message::Join& join);

// Takes the same time wherever the two differ.
bool is_same_proof(std::string_view given, std::string_view expected);

// The key as it travels in the answer to one join, in hex. Only a holder of the token can read it
// or make it, and it is of no use as the answer to any other join.
std::string wrap_key(const SessionKey& key, std::string_view token, std::string_view nonce,
                     const message::Join& join);
std::optional<SessionKey> unwrap_key(std::string_view wrapped, std::string_view token,
                                     std::string_view nonce, const message::Join& join);

// Ranks that were told different chunk sizes or rolls could get wrong results, so the box signs
// those. Any other control message that is forged can at worst fail the group.
uint64_t check_of(const message::Start& start, const SessionKey& key);

// SipHash: nobody without the secret can work it out.
uint64_t keyed_hash(const Secret& secret, std::span<const uint64_t> words);

}  // namespace sumbox
