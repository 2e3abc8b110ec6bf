#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace sumbox {

// XXH3 (64 bits) of a payload, with the best SIMD that this CPU has.
uint64_t digest_of(std::span<const std::byte> bytes);

// XXH3 (64 bits) of a few bytes, with a seed.
uint64_t digest_of(std::span<const std::byte> bytes, uint64_t seed);

}  // namespace sumbox
