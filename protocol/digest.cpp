#include "protocol/digest.hpp"

#define XXH_INLINE_ALL
#include <xxhash.h>

namespace sumbox {

uint64_t digest_with_avx2(const void* data, size_t size);

uint64_t digest_of(std::span<const std::byte> bytes) {
  if (__builtin_cpu_supports("avx2")) return digest_with_avx2(bytes.data(), bytes.size());
  return XXH3_64bits(bytes.data(), bytes.size());
}

uint64_t digest_of(std::span<const std::byte> bytes, uint64_t seed) {
  return XXH3_64bits_withSeed(bytes.data(), bytes.size(), seed);
}

}  // namespace sumbox
