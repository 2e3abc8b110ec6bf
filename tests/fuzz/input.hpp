#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <span>

namespace sumbox {

// Deals out a fuzzer's bytes, and then zeros.
class FuzzInput {
 public:
  FuzzInput(const uint8_t* data, size_t size) : rest_(std::as_bytes(std::span(data, size))) {}

  bool empty() const { return rest_.empty(); }
  std::span<const std::byte> bytes(size_t most) {
    const auto taken = rest_.first(std::min(most, rest_.size()));
    rest_ = rest_.subspan(taken.size());
    return taken;
  }
  uint8_t byte() { return empty() ? 0 : std::to_integer<uint8_t>(bytes(1)[0]); }

 private:
  std::span<const std::byte> rest_;
};

}  // namespace sumbox
