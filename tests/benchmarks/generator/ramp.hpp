// The generator's payloads, whose sums it knows without adding them element by element.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace sumbox::generator {

// Element i is the float `start + i * slope`. A sum of ramps is a ramp, and 1024 of those that
// `numbered` gives stay below 2^24, so every partial sum is exact whatever the order.
struct Ramp {
  int32_t start = 0;
  int32_t slope = 0;

  static Ramp numbered(uint16_t number) { return {1 + number % 1021, 1 + number % 5}; }

  void operator+=(Ramp other) { *this = {start + other.start, slope + other.slope}; }
  void write_to(std::span<std::byte> payload) const;
  bool is_in(std::span<const std::byte> payload) const;
};

}  // namespace sumbox::generator
