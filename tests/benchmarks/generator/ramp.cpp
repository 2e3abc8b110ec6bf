#include "ramp.hpp"

#include <cstring>

namespace sumbox::generator {

// Plain loops, which the compiler turns into vector code for each kind of CPU.
[[gnu::target_clones("avx2", "default")]] static void write_ramp(Ramp ramp, std::byte* to,
                                                                 int32_t elements) {
  for (int32_t i = 0; i < elements; ++i) {
    const auto value = static_cast<float>(ramp.start + i * ramp.slope);
    std::memcpy(to + i * sizeof value, &value, sizeof value);
  }
}

[[gnu::target_clones("avx2", "default")]] static int32_t count_wrong(Ramp ramp,
                                                                     const std::byte* from,
                                                                     int32_t elements) {
  int32_t wrong = 0;
  for (int32_t i = 0; i < elements; ++i) {
    float value = 0;
    std::memcpy(&value, from + i * sizeof value, sizeof value);
    wrong += value != static_cast<float>(ramp.start + i * ramp.slope);
  }
  return wrong;
}

void Ramp::write_to(std::span<std::byte> payload) const {
  write_ramp(*this, payload.data(), static_cast<int32_t>(payload.size() / sizeof(float)));
}

bool Ramp::is_in(std::span<const std::byte> payload) const {
  const auto elements = static_cast<int32_t>(payload.size() / sizeof(float));
  return count_wrong(*this, payload.data(), elements) == 0;
}

}  // namespace sumbox::generator
