// What sumboxd tells systemd, as sd_notify(3) describes it. Without NOTIFY_SOCKET nothing is sent.
#pragma once

#include <optional>
#include <string>

#include "base/units.hpp"

namespace sumbox::systemd {

void say_ready(const std::string& status);
void say_stopping();

// Lives as long as a reload does. One that fails leaves the box ready too.
class Reloading {
 public:
  Reloading();
  Reloading(const Reloading&) = delete;
  Reloading& operator=(const Reloading&) = delete;
  ~Reloading();
};

// How long the supervisor waits for say_alive() before it ends the box, if it does.
std::optional<Duration> watchdog_timeout();
void say_alive();

// Sets the pattern of the log's lines. The journal gets their level, and keeps the time itself.
void shape_log();

}  // namespace sumbox::systemd
