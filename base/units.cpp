#include "base/units.hpp"

#include <fmt/format.h>

#include <array>

namespace sumbox {
namespace {

std::string with_unit(double value, double step, const std::array<const char*, 5>& units) {
  size_t unit = 0;
  for (; value >= step && unit + 1 < units.size(); ++unit) value /= step;
  return fmt::format("{:.4g} {}", value, units[unit]);
}

}  // namespace

std::string to_string(Rate rate) {
  if (rate.is_unlimited()) return "unlimited";
  return with_unit(static_cast<double>(rate.bits_per_second), 1000,
                   {"bit/s", "kbit/s", "Mbit/s", "Gbit/s", "Tbit/s"});
}

std::string size_to_string(uint64_t bytes) {
  return with_unit(static_cast<double>(bytes), 1024, {"B", "KiB", "MiB", "GiB", "TiB"});
}

}  // namespace sumbox
