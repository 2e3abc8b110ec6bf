// Times, rates and sizes.
#pragma once

#include <chrono>
#include <compare>
#include <cstdint>
#include <string>

namespace sumbox {

using namespace std::chrono_literals;

// The pure layers take the time as an argument, so the simulator can supply its own.
using Duration = std::chrono::nanoseconds;
using Time = std::chrono::time_point<std::chrono::steady_clock, Duration>;
inline constexpr Time kNever = Time::max();

inline constexpr uint64_t kKiB = 1024;
inline constexpr uint64_t kMiB = 1024 * kKiB;
inline constexpr uint64_t kGiB = 1024 * kMiB;

inline double seconds(Duration duration) { return std::chrono::duration<double>(duration).count(); }

struct Rate {
  uint64_t bits_per_second = 0;

  static constexpr Rate unlimited() { return {UINT64_MAX}; }
  constexpr bool is_unlimited() const { return *this == unlimited(); }

  // How long `bytes` take at this rate, which must not be zero.
  constexpr Duration time_for(uint64_t bytes) const {
    return Duration(static_cast<int64_t>(8e9 * static_cast<double>(bytes) /
                                         static_cast<double>(bits_per_second)));
  }

  auto operator<=>(const Rate&) const = default;
};

std::string to_string(Rate rate);            // "2.5 Gbit/s", or "unlimited"
std::string size_to_string(uint64_t bytes);  // "1.5 MiB"

}  // namespace sumbox
