#pragma once

#include <algorithm>
#include <deque>
#include <string_view>

#include "base/units.hpp"

namespace sumbox {

// Lets each text through once a minute. It remembers only the latest texts, by their hashes.
class RepeatFilter {
 public:
  static constexpr Duration kInterval = 60s;
  static constexpr size_t kMaxTexts = 1024;

  bool admit(std::string_view text, Time now) {
    while (!recent_.empty() && now - recent_.front().admitted >= kInterval) recent_.pop_front();
    const size_t hash = std::hash<std::string_view>()(text);
    if (std::ranges::count(recent_, hash, &Text::hash) > 0) return false;
    if (recent_.size() == kMaxTexts) recent_.pop_front();
    recent_.push_back({hash, now});
    return true;
  }

 private:
  struct Text {
    size_t hash;
    Time admitted;
  };

  std::deque<Text> recent_;  // the oldest first
};

}  // namespace sumbox
