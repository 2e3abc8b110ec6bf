#include "protocol/auth.hpp"

#include <fmt/format.h>
#include <sodium.h>

namespace sumbox {
namespace {

const unsigned char* as_chars(const void* data) { return static_cast<const unsigned char*>(data); }

}  // namespace

std::string prove_token(std::string_view token, std::string_view nonce, std::string_view tenant) {
  const std::string key(token);  // the library refuses a null key, even an empty one
  const std::string text = fmt::format("sumbox join\n{}\n{}", nonce, tenant);
  std::array<unsigned char, crypto_auth_hmacsha256_BYTES> proof{};
  crypto_auth_hmacsha256_state state;
  crypto_auth_hmacsha256_init(&state, as_chars(key.data()), key.size());
  crypto_auth_hmacsha256_update(&state, as_chars(text.data()), text.size());
  crypto_auth_hmacsha256_final(&state, proof.data());
  return fmt::format("{:02x}", fmt::join(proof, ""));
}

bool is_same_proof(std::string_view given, std::string_view expected) {
  return given.size() == expected.size() &&
         sodium_memcmp(given.data(), expected.data(), given.size()) == 0;
}

uint64_t keyed_hash(const Secret& secret, std::span<const uint64_t> words) {
  uint64_t hash = 0;
  crypto_shorthash(reinterpret_cast<unsigned char*>(&hash), as_chars(words.data()),
                   words.size_bytes(), as_chars(secret.data()));
  return hash;
}

}  // namespace sumbox
