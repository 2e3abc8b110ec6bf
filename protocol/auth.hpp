#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>

namespace sumbox {

// Shows that a rank knows its tenant's token without sending it: HMAC-SHA-256, in hex.
std::string prove_token(std::string_view token, std::string_view nonce, std::string_view tenant);

// Takes the same time wherever the two differ.
bool is_same_proof(std::string_view given, std::string_view expected);

using Secret = std::array<uint64_t, 2>;

// SipHash: nobody without the secret can work it out.
uint64_t keyed_hash(const Secret& secret, std::span<const uint64_t> words);

}  // namespace sumbox
