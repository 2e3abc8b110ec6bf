// Numbers, rates and sizes as people write them. A SetupError from here gives the fix and never
// repeats the text, so the caller adds where that came from.
#pragma once

#include <cstdint>
#include <string_view>

#include "base/units.hpp"

namespace sumbox {

double parse_number(std::string_view text);  // "2", "0.5", "9_000", "1e3", "0x2e"; never negative
Rate parse_rate(std::string_view text);      // "10gbit", "2.5 Gbit/s", "unlimited"
uint64_t parse_size(std::string_view text);  // "2GiB", "500 MB", "4096"; "unlimited" is UINT64_MAX

}  // namespace sumbox
