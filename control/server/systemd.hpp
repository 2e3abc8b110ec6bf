// What sumboxd tells systemd, as sd_notify(3) describes it. Without NOTIFY_SOCKET nothing is sent.
#pragma once

#include <optional>
#include <string_view>

#include "base/units.hpp"

namespace sumbox::systemd {

void notify(std::string_view state);  // such as "READY=1"

// Lives as long as a reload does. One that fails leaves the box ready too.
class Reloading {
 public:
  Reloading();
  Reloading(const Reloading&) = delete;
  Reloading& operator=(const Reloading&) = delete;
  ~Reloading();
};

// How long the supervisor waits for "WATCHDOG=1" before it ends the box, if it does.
std::optional<Duration> watchdog_timeout();

// Sets the pattern of the log's lines. The journal gets their level, and keeps the time itself.
void shape_log();

}  // namespace sumbox::systemd
