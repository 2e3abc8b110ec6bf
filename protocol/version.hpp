#pragma once

#include <algorithm>
#include <optional>
#include <string>

#include "protocol/wire.hpp"

namespace sumbox {

// The protocol versions that one side speaks.
struct Versions {
  uint32_t oldest = 0;
  uint32_t newest = 0;

  std::string text() const {
    return oldest == newest
               ? "version " + std::to_string(oldest)
               : "versions " + std::to_string(oldest) + " to " + std::to_string(newest);
  }
};

inline constexpr Versions kVersions{kProtocolVersion, kProtocolVersion};

// The newest that both speak.
constexpr std::optional<uint32_t> agree(Versions a, Versions b) {
  const uint32_t newest = std::min(a.newest, b.newest);
  return newest >= std::max(a.oldest, b.oldest) ? std::optional(newest) : std::nullopt;
}

// For two that do not agree. It follows the box's name.
inline std::string advise_upgrade(Versions box, Versions worker) {
  return "speaks protocol " + box.text() + " and this libsumbox speaks " + worker.text() +
         ": upgrade " + (worker.newest < box.oldest ? "libsumbox" : "the box");
}

}  // namespace sumbox
