#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

namespace sumbox {

// Whether a packet was taken, or why it changed nothing. Each cause has a counter of this name.
enum class Verdict : uint8_t {
  accepted,
  too_short,
  bad_version,
  bad_checksum,
  bad_type,
  bad_lane,
  bad_path,
  unknown_group,
  bad_epoch,
  bad_rank,
  bad_cookie,
  not_started,
  bad_chunk,
  bad_length,
  duplicate,
  beyond_window,
  disagreement,
  overloaded,
};

inline constexpr std::array kVerdictNames = {
    "accepted",  "too_short",     "bad_version", "bad_checksum",  "bad_type",     "bad_lane",
    "bad_path",  "unknown_group", "bad_epoch",   "bad_rank",      "bad_cookie",   "not_started",
    "bad_chunk", "bad_length",    "duplicate",   "beyond_window", "disagreement", "overloaded"};

static_assert(kVerdictNames.size() == static_cast<size_t>(Verdict::overloaded) + 1);

}  // namespace sumbox
